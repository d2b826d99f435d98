// The data, the address, and the small pieces that every view is built from.
const data = JSON.parse(document.getElementById("data").textContent);
const byName = new Map(data.results.map((result) => [result.name, result]));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

for (const result of data.results) {
  result.classes ??= [];
  const pixels = total(result.classes.map((each) => each.pixels ?? 0)) || 1;
  for (const each of result.classes) each.share = (each.pixels ?? 0) / pixels;
  result.byId = new Map(result.classes.map((each) => [each.id, each]));
  if (result.classes.some((each) => each.objects != null)) result.objects = total(result.classes.map((each) => each.objects ?? 0));
}
const shareOf = (result, id) => result.byId.get(id)?.share ?? 0;

// All that a view shows is in the address, so that Back, reload and bookmarks work.
const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const link = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value != null && value !== ""))}`;
const amend = (changes) => history.replaceState(history.state, "", link({ ...address(), ...changes }));

// Strings are appended as text nodes, never parsed.
function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "rect", "polyline"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (typeof value === "function") node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(2).filter(Boolean));
  return node;
}

function choice(label, options, chosen, choose) {
  const items = options.map(([value, text]) => make("option", { value, selected: value === chosen }, text));
  return make("select", { "aria-label": label, onchange: (event) => choose(event.target.value) }, items);
}

const row = (cells, tag = "td") => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
const table = (rows, heading) => make("table", {}, heading && row(heading, "th"), rows.map((cells) => row(cells)));
const swatch = (each) => make("i", { class: "swatch", style: { backgroundColor: each.colour } });
const note = (text) => make("p", { class: "note" }, text);

function sharesBar(classes, share) {
  const part = (each) =>
    make("span", { title: `${each.name} ${percent(share(each))}`, style: { width: percent(share(each)), backgroundColor: each.colour } });
  return make("div", { class: "shares" }, classes.filter(share).map(part));
}

// The items of the page that the address names under `key`, and links to the pages around it.
function paged(items, size, key) {
  const last = Math.max(Math.ceil(items.length / size), 1), page = clamp(Math.trunc(address()[key]) || 1, 1, last);
  const to = (text, other) => other >= 1 && other <= last && other !== page && make("a", { href: link({ ...address(), [key]: other }) }, text);
  const links = last > 1 && make("div", { class: "bar pages" },
    to("First", 1), to("Previous", page - 1), `Page ${page} of ${last}`, to("Next", page + 1), to("Last", last));
  return [items.slice((page - 1) * size, page * size), links];
}

const nearing = new IntersectionObserver((changes) => {
  for (const { target } of changes.filter((change) => change.isIntersecting)) {
    nearing.unobserve(target);
    target.draw().catch((error) => target.replaceWith(make("div", { class: "picture quiet" }, error.message)));
  }
}, { rootMargin: "400px" });

// A canvas that is drawn only once it is about to be seen.
function lazyCanvas(attributes, draw) {
  const canvas = make("canvas", { role: "img", ...attributes });
  canvas.draw = () => {
    canvas.width = Math.round(canvas.clientWidth * DENSITY) || 1;
    canvas.height = Math.round(canvas.clientHeight * DENSITY) || 1;
    return draw(canvas);
  };
  nearing.observe(canvas);
  return canvas;
}
