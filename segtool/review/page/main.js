// From the address to a view.
const main = document.getElementById("main"), scrolled = new Map();
let takeDown = null;

function show() {
  const state = address(), opened = byName.has(state.result), onClasses = "classes" in state && data.fits.length > 0;
  takeDown?.();
  takeDown = null;
  nearing.disconnect();
  if (opened) takeDown = showViewer(main, state);
  else fill(main, state.result && note(`There is no result named ${state.result}.`), onClasses ? classesView(state) : gallery());
  document.title = opened ? `${state.result} – ${data.title}` : data.title;
  const tab = (text, href, current) => make("a", { href, "aria-current": current && "page" }, text);
  fill(document.getElementById("tabs"), tab("Results", "#", !opened && !onClasses),
    data.fits.length > 0 && tab("Classes", link({ classes: data.fits[0].name }), onClasses), data.tables.map((name) => tab(name, name, false)));
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, byName.has(address().result) ? 0 : scrolled.get(location.hash) ?? 0);
});
addEventListener("click", () => scrolled.set(location.hash, scrollY), true);
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input[type=search]")) return;
  if (event.key === "/" && document.getElementById("search")) {
    event.preventDefault();
    document.getElementById("search").focus();
  } else viewerKey(event.key);
}, true);

const failures = data.results.filter((result) => result.failure).length;
history.scrollRestoration = "manual";
fill(document.getElementById("title"), data.title);
fill(document.getElementById("counts"), `${(data.results.length - failures).toLocaleString("en")} segmented, `,
  failures ? make("a", { class: "failure", href: link({ filter: "failed" }) }, `${failures} failed`) : "0 failed");
show();
