"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const PAGE = 60;
let view = ["overlay", "labels", "uncertainty"].find((kind) => data.images.some((image) => image.pictures[kind]));
let shown = PAGE;

// Strings are appended as text nodes, never parsed.
function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "rect", "polyline"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

function coloured(node, colour) {
  node.style.backgroundColor = colour;
  return node;
}

function legend(classes) {
  const total = classes.reduce((sum, each) => sum + each.pixels, 0) || 1;
  const item = (each) => make("span", {}, coloured(make("i"), each.colour), `${each.name} ${percent(each.pixels / total)}`);
  return make("div", { class: "legend" }, ...classes.filter((each) => each.pixels).map(item));
}

function figure(caption, ...shapes) {
  const svg = make("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption }, ...shapes);
  return make("figure", {}, svg, make("figcaption", {}, caption));
}

function trace(caption, chains, burnIn) {
  const low = Math.min(...chains.flat()), high = Math.max(...chains.flat());
  const height = (value) => (high > low ? 92 - (84 * (value - low)) / (high - low) : 50);
  const line = (values) => make("polyline", { points: values.map((v, i) => `${(100 * i) / (values.length - 1 || 1)},${height(v)}`).join(" ") });
  return figure(caption, make("rect", { class: "burn", width: (100 * burnIn) / chains[0].length, height: 100 }), ...chains.map(line));
}

function charts({ k_posterior: posterior, traces }) {
  if (!posterior) return null;
  const counts = Object.entries(posterior), width = 100 / Math.max(counts.length, 3);
  const bars = counts.map(([, share], i) => make("rect", { x: (i + 0.1) * width, width: 0.8 * width, y: 100 - 100 * share, height: 100 * share }));
  const burnIn = traces && traces.burn_in / traces.every;
  return make("div", { class: "charts" },
    figure(`classes: ${counts.map(([k, share]) => `${k} (${Math.round(100 * share)}%)`).join(", ")}`, ...bars),
    traces && trace("class count by sweep", traces.class_count, burnIn),
    traces && trace("log posterior by sweep", traces.log_posterior, burnIn));
}

function card(image) {
  const source = image.pictures[view];
  const picture = source
    ? make("a", { class: "picture", href: image.files.overlay || source }, make("img", { src: source, loading: "lazy", alt: `${view} of ${image.name}` }))
    : make("div", { class: "picture" }, "not written");
  const facts = [
    image.command, image.sites, image.class_model, image.group && image.group !== image.name && `group ${image.group}`,
    image.uncertainty !== undefined && `uncertainty ${percent(image.uncertainty)}`,
    image.converged === false && image.stopped, ...(image.notes || []),
  ];
  return make("article", {}, picture, make("h3", {}, image.name), make("div", { class: "facts" }, facts.filter(Boolean).join(" · ")),
    legend(image.classes), image.traces && charts(image));
}

function collection(entry) {
  const bar = (shares) => make("div", { class: "shares" }, ...entry.classes.filter((each) => shares[each.id]).map((each) => {
    const part = coloured(make("span", { title: `${each.name} ${percent(shares[each.id])}` }), each.colour);
    part.style.width = percent(shares[each.id]);
    return part;
  }));
  const rows = Object.entries(entry.groups).map(([name, group]) => make("tr", {}, make("td", {}, name), make("td", {}, bar(group.shares))));
  return make("section", { class: "collection" }, make("h2", {}, `Shared classes${entry.name === "." ? "" : ` of ${entry.name}`}`),
    legend(entry.classes), make("div", { class: "groups" }, make("table", {}, ...rows)), charts(entry));
}

function draw() {
  const wanted = byId("filter").value.toLowerCase();
  const images = data.images.filter((image) => image.name.toLowerCase().includes(wanted));
  if (byId("order").value === "doubt") images.sort((a, b) => (b.uncertainty ?? -1) - (a.uncertainty ?? -1));
  byId("gallery").replaceChildren(...images.slice(0, shown).map(card));
  byId("more").hidden = images.length <= shown;
  byId("more").textContent = `Show more (${images.length - shown} left)`;
  byId("scale").hidden = view !== "uncertainty";
  for (const button of byId("views").children) button.setAttribute("aria-pressed", button.dataset.view === view);
}

function followAddress() {
  if (["#overlay", "#labels", "#uncertainty"].includes(location.hash)) view = location.hash.slice(1);
  draw();
}

document.title = byId("title").textContent = data.title;
byId("counts").textContent = `${data.images.length} segmented, ${data.failures.length} failed`;
byId("failures").hidden = !data.failures.length;
byId("failures").lastChild.append(...data.failures.map((each) => make("tr", {}, make("td", {}, each.name), make("td", {}, each.failure))));
byId("collections").append(...data.collections.map(collection));
for (const button of byId("views").children) button.onclick = () => { location.hash = button.dataset.view; };
byId("order").onchange = byId("filter").oninput = () => { shown = PAGE; draw(); };
byId("more").onclick = () => { shown += 2 * PAGE; draw(); };
window.onhashchange = followAddress;
followAddress();
