// The results as cards, to search, sort and filter.
const CARDS = 60;
const LONGEST = 12; // a longer strip, in its own widths, shows only its middle
const collator = new Intl.Collator("en", { numeric: true });
const fold = (text) => text.normalize("NFC").toLowerCase().replaceAll("\\", "/");
const LOOKS = new Map([
  ["outlines", ["Outlines", { original: true, outlines: true, objects: true, opacity: 0.15 }]],
  ["original", ["Original", { original: true, opacity: 0 }]],
  ["labels", ["Labels", { objects: true, opacity: 1 }]],
  ["uncertainty", ["Uncertainty", { heat: "uncertainty", strength: 1, opacity: 0 }]],
]);

// By address: a title, and the figure to sort by, largest first.
const ORDERS = new Map([
  ["", ["Least certain first", (result) => result.uncertainty]],
  ["certain", ["Most certain first", (result) => -result.uncertainty]],
  ["held-out", ["Lowest held-out accuracy first", (result) => -result.held_out]],
  ["objects", ["Most objects first", (result) => result.objects]],
  ["few-objects", ["Fewest objects first", (result) => -result.objects]],
  ["classes", ["Most classes first", (result) => result.classes.filter((each) => each.pixels).length]],
  ["seconds", ["Slowest first", (result) => result.seconds]],
].filter(([key, [, figureOf]]) => !key || data.results.some((result) => Number.isFinite(figureOf(result)))));
ORDERS.set("name", ["By name", () => 0]);

const folderOf = (result) => (result.name.includes("/") ? result.name.split("/")[0] : "");
const FILTERS = new Map([
  ["", ["All results", () => true]],
  ["failed", ["Failed", (result) => result.failure || result.problem]],
  ["notes", ["With notes", (result) => result.notes?.length]],
  ["unconverged", ["Not converged", (result) => result.converged === false]],
  ["no-original", ["Without their original", (result) => result.absence]],
  ...data.fits.map(({ name }) => [`fit:${name}`, [`Classes of ${name}`, (result) => result.fit === name]]),
  ...[...new Set(data.results.map(folderOf))].filter(Boolean).slice(0, 200).map((name) => [`in:${name}`, [`In ${name}`, (result) => folderOf(result) === name]]),
].filter(([, [, passes]]) => data.results.some(passes)));

function ordersFor(filter) {
  const member = filter?.startsWith("fit:") && data.results.find((result) => `fit:${result.fit}` === filter);
  const byShare = (member ? member.classes : []).map(({ id, name }) => [`share:${id}`, [`Most ${name} first`, (result) => shareOf(result, id)]]);
  return new Map([...ORDERS, ...byShare]);
}

const inNameOrder = data.results.toSorted((a, b) => collator.compare(a.name, b.name));
for (const result of data.results) {
  // By its own name, and by its source's in the same folders.
  result.text = fold(`${result.name}\n${result.name.replace(/[^/]*$/, "")}${result.source}`);
}

function listed({ search = "", filter, sort }) {
  const words = fold(search).split(/\s+/), passes = (FILTERS.get(filter) ?? FILTERS.get(""))[1];
  const figureOf = (ordersFor(filter).get(sort) ?? ORDERS.get(""))[1];
  const rank = (result) => (!sort && result.failure ? Number.MAX_VALUE : Number.isFinite(figureOf(result)) ? figureOf(result) : -Number.MAX_VALUE);
  const found = inNameOrder.filter((result) => passes(result) && words.every((word) => result.text.includes(word)));
  return found.sort((a, b) => rank(b) - rank(a));
}

const listState = ({ search, filter, sort, look, page }) => ({ search, filter, sort, look, page });

function thumbnail(result, look) {
  const { view } = result, [title, style] = LOOKS.get(look) ?? LOOKS.get("outlines");
  const needed = { original: "picture", labels: "labels", uncertainty: "probs" }[look];
  if (!view || (needed && !view.layers.includes(needed))) return make("div", { class: "picture quiet" }, view ? `${title}: not available` : "No picture");
  const shown = style.original && !view.layers.includes("picture") ? { ...style, opacity: 0.7 } : style;
  const [width, height] = [Math.min(view.width, LONGEST * view.height), Math.min(view.height, LONGEST * view.width)];
  return lazyCanvas({ class: "picture", "aria-label": `${title} of ${result.name}` },
    (canvas) => paintFitted(canvas, result, sliceOf(view), [(view.width - width) / 2, (view.height - height) / 2, width, height], shown));
}

function card(result, state) {
  if (result.failure) {
    return make("article", { class: "failed" }, make("h3", {}, result.name), make("div", { class: "quiet" }, result.source),
      make("p", { class: "failure" }, `Failed: ${result.failure}`));
  }
  const figures = [
    result.source, result.command, result.fit && `classes of ${result.fit}`,
    result.uncertainty != null && `uncertainty ${percent(result.uncertainty)}`,
    result.held_out != null && `held-out accuracy ${percent(result.held_out)}`,
    result.objects != null && counted(result.objects, "object"), result.converged === false && "not converged",
  ];
  const present = result.classes.filter((each) => each.pixels), largest = present.toSorted((a, b) => b.pixels - a.pixels).slice(0, 6);
  return make("article", {},
    make("a", { href: link({ result: result.name, ...listState(state) }) }, thumbnail(result, state.look), make("h3", {}, result.name)),
    make("div", { class: "quiet" }, figures.filter(Boolean).join(" · ")), present.length > 0 && sharesBar(present, (each) => each.share),
    make("div", { class: "legend" }, largest.map((each) => make("span", {}, swatch(each), each.name, " ", make("span", { class: "quiet" }, percent(each.share))))),
    [result.problem, ...(result.notes ?? [])].filter(Boolean).map(note));
}

function gallery() {
  const body = make("div"), count = make("span", { class: "quiet", role: "status" }), sorter = make("span");
  const options = (choices) => [...choices].map(([key, [title]]) => [key, title]);
  const setter = (key) => (value) => {
    amend({ [key]: value, ...(key === "look" ? {} : { page: null }) });
    if (key === "filter") drawSorter();
    draw();
  };
  const drawSorter = () => fill(sorter, choice("Sort", options(ordersFor(address().filter)), address().sort, setter("sort")));
  function draw() {
    const state = address(), found = listed(state), [shown, pages] = paged(found, CARDS, "page");
    fill(count, `${found.length.toLocaleString("en")} of ${counted(data.results.length, "result")}`);
    nearing.disconnect();
    fill(body, state.look === "uncertainty" && heatScale(state.look), make("div", { class: "cards" }, shown.map((result) => card(result, state))), pages);
  }
  drawSorter();
  draw();
  const { search, filter, look } = address(), absent = data.results.filter((result) => result.absence).length;
  return [
    make("div", { class: "bar" },
      make("input", { type: "search", id: "search", value: search, placeholder: "Search by name", "aria-label": "Search by name",
        oninput: (event) => setter("search")(event.target.value) }),
      choice("Filter", options(FILTERS), filter, setter("filter")), sorter, choice("Show", options(LOOKS), look, setter("look")), count),
    absent > 0 && note(`The originals of ${counted(absent, "result")} could not be read when this page was made. Open one to see why.`),
    body,
  ];
}
