// What scripts add to the public pages. Each page also works without them.

const OLD_PAGE_S = 600;
const LOCATE_EMERGENCY_MS = 6000;

// Browsers give a position only over HTTPS or on localhost.
const canLocate = navigator.geolocation && isSecureContext;

function locate(timeout) {
  return new Promise((resolve, reject) =>
    navigator.geolocation.getCurrentPosition(
      ({ coords }) => resolve(`${coords.latitude.toFixed(5)},${coords.longitude.toFixed(5)}`),
      reject,
      { timeout, maximumAge: 60000, enableHighAccuracy: true },
    ),
  );
}

for (const button of document.querySelectorAll("[data-locate]")) {
  button.hidden = !canLocate;
  button.addEventListener("click", async () => {
    const status = button.nextElementSibling;
    const submit = button.form.querySelector("button[name=at][hidden]");
    status.textContent = button.dataset.busy;
    try {
      submit.value = await locate(15000);
      status.textContent = "";
      button.form.requestSubmit(submit);
    } catch {
      status.textContent = button.dataset.failed;
    }
  });
}

// An emergency never waits long for a position: without one, the next page says to call and asks for it.
for (const button of canLocate ? document.querySelectorAll("[data-emergency]") : []) {
  const label = button.textContent;
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    button.textContent = button.dataset.busy;
    // The browser's own timeout does not run while it asks for permission.
    const late = new Promise((resolve) => setTimeout(resolve, LOCATE_EMERGENCY_MS, ""));
    const at = await Promise.race([locate(LOCATE_EMERGENCY_MS), late]).catch(() => "");
    Object.assign(button, { name: "at", value: at, textContent: label });
    button.form.requestSubmit(button);
  });
}

// A need that is chosen but not yet sent goes with the language switch.
document.querySelector("#need")?.addEventListener("change", ({ target }) => {
  for (const field of document.querySelectorAll(".languages [name=need]")) field.value = target.value;
});

// Only Android opens a geo: address.
for (const link of /Android/.test(navigator.userAgent) ? [] : document.querySelectorAll("[data-map-app]")) {
  const [lat, lon] = link.href.slice("geo:".length).split("?")[0].split(",");
  link.href = /iPhone|iPad|Macintosh/.test(navigator.userAgent)
    ? `https://maps.apple.com/?daddr=${lat},${lon}`
    : `https://www.openstreetmap.org/?mlat=${lat}&mlon=${lon}#map=16/${lat}/${lon}`;
}

for (const map of document.querySelectorAll(".map")) {
  let loading;
  const load = () => {
    if (!map.open) return;
    loading ??= import(map.dataset.script)
      .then(({ showMap }) => showMap(map))
      .catch(() => (map.querySelector("[data-failed]").hidden = false));
  };
  map.hidden = false;
  map.addEventListener("toggle", load);
  load();
}

// The server does the matching, so that every search box reads a name in the same way.
const filter = document.querySelector("#filter");
if (filter) {
  const apply = async () => {
    const q = filter.value;
    const kept = await fetch("/hospitals", { method: "POST", body: new URLSearchParams({ q }) })
      .then((response) => (response.ok ? response.json() : Promise.reject()))
      .then((addresses) => new Set(addresses), () => null);
    if (q !== filter.value) return;
    for (const section of document.querySelectorAll("[data-region]")) {
      for (const row of section.querySelectorAll("li")) {
        row.hidden = kept && !kept.has(row.querySelector("a").getAttribute("href"));
      }
      section.hidden = !section.querySelector("li:not([hidden])");
    }
    filter.nextElementSibling.textContent = !kept ? filter.dataset.failed : kept.size ? "" : filter.dataset.none;
  };
  // The history keeps what was typed, for the back button.
  const restore = () => {
    filter.value = history.state?.filter ?? "";
    if (filter.value) apply();
  };
  filter.parentElement.hidden = false;
  filter.addEventListener("input", () => {
    history.replaceState({ filter: filter.value }, "");
    apply();
  });
  restore();
  addEventListener("pageshow", restore);
}

// A page that was left open, or came back from the history, must not pass for the present.
// The device's clock may be wrong, so it is compared with the server's only for a page from the history.
const old = document.querySelector("[data-made]");
const fromHistory = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
const shown = fromHistory ? Date.parse(old.dataset.made) : Date.now();
const checkAge = () => (old.hidden = Date.now() - shown < OLD_PAGE_S * 1000);
checkAge();
setInterval(checkAge, 30000);
document.addEventListener("visibilitychange", checkAge);
