// Swaps in the page's fresh content, without the flash of a reload. If that fails, the screen says that it is old.
const EVERY_MS = 20_000;
let timer;

async function refresh() {
  clearTimeout(timer);
  let problem = "unreachable";
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(EVERY_MS) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const fresh = answer.ok && page.getElementById("live");
    if (fresh) {
      const old = document.getElementById("live");
      const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
      // A number that is half typed stays.
      const form = old.querySelector("form:focus-within"), typing = document.activeElement;
      if (form) fresh.querySelector(`#${form.id}`)?.replaceWith(form);
      old.replaceWith(fresh);
      if (form) typing.focus({ preventScroll: true });
      if (focused) fresh.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
      problem = null;
    } else if (answer.status === 401) problem = "signed-out";
  } catch {
    // No answer in time.
  }
  for (const id of ["unreachable", "signed-out"]) document.getElementById(id).hidden = id !== problem;
  document.getElementById("live").classList.toggle("old", problem !== null);
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(), EVERY_MS);
}

timer = setTimeout(refresh, EVERY_MS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
