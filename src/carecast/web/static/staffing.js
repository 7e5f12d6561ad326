// Simulate the week again as it is edited. Without this script, the form's Update button does the same.
const form = document.getElementById("week");
let timer, asked = 0;

async function update() {
  const own = ++asked, results = document.getElementById("results");
  const address = `${location.pathname}?${new URLSearchParams(new FormData(form))}`;
  let page;
  try {
    page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
  } catch {
    page = null;
  }
  if (own !== asked) return;
  history.replaceState(null, "", address);
  // Old figures must never stand beside new shifts.
  const failed = "The waits could not be worked out. Press Update to try again.";
  results.replaceChildren(...(page?.getElementById("results")?.childNodes ?? [failed]));
  document.getElementById("gist").textContent = page?.getElementById("gist")?.textContent ?? failed;
  results.removeAttribute("aria-busy");
}

function edited() {
  asked++;
  document.getElementById("results").setAttribute("aria-busy", "true");
  clearTimeout(timer);
  timer = setTimeout(update, 350);
}

form?.addEventListener("input", edited);
for (const button of document.querySelectorAll("[data-step]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    for (const day of button.closest(".shift").querySelectorAll("[name=n]")) {
      day.value = Math.min(Math.max(Number(day.value) + Number(button.dataset.step), 0), day.max);
    }
    edited();
  });
}
