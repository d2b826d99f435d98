// One result at full detail, or two side by side, with their layers and their reports.
const SWITCHES = { original: "o", outlines: "b", labels: "l", objects: "j" }; // and the key for each
const isOn = (state, layer) => !(state.off ?? "").split(",").includes(layer);
const fraction = (text, usual) => (Number.isFinite(+text) ? clamp(text / 100, 0, 1) : usual);

function styleOf(state, result) {
  const usual = result.view.layers.includes("picture") ? 0.25 : 0.7;
  return {
    original: isOn(state, "original"), outlines: isOn(state, "outlines"), objects: isOn(state, "objects"),
    usual, opacity: isOn(state, "labels") ? fraction(state.opacity, usual) : 0,
    heat: state.heat, strength: fraction(state.strength, 0.85), hidden: new Set((state.hide ?? "").split(",").map(Number)),
  };
}

// A checkbox that is ticked unless the address lists its item under `key`.
function tick(key, item, change, ...label) {
  const listedNow = () => (address()[key] ?? "").split(",").filter(Boolean);
  const onchange = ({ target }) => change({ [key]: [...listedNow().filter((each) => each !== item), ...(target.checked ? [] : [item])].join() });
  return make("label", { class: "control" }, make("input", { type: "checkbox", id: `${key}-${item}`, checked: !listedNow().includes(item), onchange }), ...label);
}

function slider(key, title, [value, max, step], change, text) {
  const output = make("output", {}, text(value));
  const oninput = ({ target }) => { fill(output, text(target.value)); change({ [key]: target.value }); };
  return make("label", { class: "control" }, title, make("input", { type: "range", id: key, min: 0, max, step, value, oninput }), output);
}

function layerControls(results, style, change) {
  const has = (layer) => results.some((result) => result.view.layers.includes(layer)), { classes, view } = results[0];
  const share = (value) => `${value}%`, heatExtras = make("div");
  const showHeat = (heat) => fill(heatExtras, heat && [slider("strength", "Strength", [Math.round(100 * fraction(address().strength, style.strength)), 100, 5], change, share), heatScale(heat)]);
  const heats = [["", "none"], ["uncertainty", "Uncertainty"], ...classes.map((each) => [String(each.id), `Probability of ${each.name}`])];
  showHeat(style.heat);
  return [
    has("picture") && tick("off", "original", change, view.backdrop === "overlay" ? "Overlay" : "Original"),
    has("labels") && [
      tick("off", "outlines", change, "Outlines"), tick("off", "labels", change, "Labels"),
      slider("opacity", "Opacity", [Math.round(100 * fraction(address().opacity, style.usual)), 100, 5], change, share),
    ],
    has("objects") && tick("off", "objects", change, "Objects"),
    has("probs") && [make("label", { class: "control" }, "Heat map", choice("Heat map", heats, style.heat, (heat) => { showHeat(heat); change({ heat }); })), heatExtras],
  ];
}

function classList(result, change) {
  const size = (each) => [percent(each.share), each.objects != null && counted(each.objects, "object")].filter(Boolean).join(", ");
  const item = (each) => tick("hide", String(each.id), change, swatch(each), each.name, make("span", { class: "share quiet" }, size(each)));
  return result.classes.length > 0 && [
    make("h3", {}, result.fit ? make("a", { href: link({ classes: result.fit }) }, `Classes of ${result.fit}`) : "Classes"),
    make("div", { class: "class-list" }, result.classes.map(item)),
  ];
}

function caveats({ view, absence, newer, problem, notes = [], source }) {
  const instead = view?.backdrop === "overlay" ? "The overlay stands in for it." : "Only the result is shown.";
  return [
    problem, absence && `The original, ${source}, is not shown: ${absence}. ${instead}`,
    newer && "The original was saved after this result was, so it may have changed.",
    view?.step > 1 && `This scene is too large for the page, which keeps 1 pixel in ${view.step} along each side.`,
    view && view.frames[1] * view.depths[1] > 1 && "This stack is too large for the page, which keeps only some of its slices.",
    view && !view.layers.includes("labels") && !view.layers.includes("objects") && "Only an overlay was written, so there are no other layers.",
    ...notes,
  ].filter(Boolean).map(note);
}

function viewerBar(result, state) {
  const list = listed(state), place = list.indexOf(result);
  const twins = (of) => inNameOrder.filter((other) => other.image === of.image && other !== of && other.view);
  const beside = (id, text, other) => other && make("a", { id, href: "#", onclick: (event) => {
    event.preventDefault(); // the layers are read as the link is followed, since they change without a redraw
    const twin = state.beside && twins(other).find((each) => folderOf(each) === folderOf({ name: state.beside }));
    location.hash = link({ ...address(), result: other.name, beside: state.beside === result.name ? other.name : twin?.name, at: null });
  } }, text);
  const partners = [["", "Alone"], [result.name, "Beside the original"], ...twins(result).map(({ name }) => [name, `Beside ${name}`])];
  const compare = (name) => { location.hash = link({ ...address(), beside: name }); };
  return make("div", { class: "bar" }, make("a", { id: "back", href: link(listState(state)) }, "← All results"), make("h2", {}, result.name),
    result.view && choice("Compare", partners.filter(([name]) => name !== result.name || result.view.backdrop === "original"), state.beside, compare),
    place >= 0 && [beside("previous", "‹ Previous", list[place - 1]), make("span", { class: "quiet" }, `${place + 1} of ${list.length}`), beside("next", "Next ›", list[place + 1])]);
}

function reports(results) {
  const section = make("div");
  const words = (abouts) => (abouts[1]
    ? [differences(results, abouts), results.map((result, i) => folded(result.name, ...facts(abouts[i])))] : facts(abouts[0]));
  Promise.all(results.map((result) => load(result, "about"))).then((abouts) => fill(section, ...words(abouts)), (error) => fill(section, note(error.message)));
  return section;
}

// Returns a function that takes it down again.
function showViewer(main, state) {
  const result = byName.get(state.result), other = byName.get(state.beside);
  if (!result.view) {
    fill(main, viewerBar(result, state), result.failure ? make("p", { class: "failure" }, `Failed: ${result.failure}`) : [caveats(result), reports([result])]);
    return null;
  }
  const results = other?.view && other !== result ? [result, other] : [result], { view } = result;
  const shared = { ...sliceOf(view, state.frame, state.depth), style: styleOf(state, result) };
  const stages = results.map((each) => new Stage(each, shared, Boolean(other)));
  if (other === result) stages.unshift(new Stage({ ...result, name: result.source }, Object.create(shared, { style: { value: { original: true, opacity: 0 } } }), true));
  function change(changes) {
    const now = { ...address(), ...changes };
    Object.assign(shared, sliceOf(view, now.frame, now.depth), { style: styleOf(now, result) });
    for (const stage of stages) stage.redraw();
    amend(changes);
  }
  const through = (key, title, [count, step]) => count > 1 &&
    slider(key, title, [shared[key], (count - 1) * step, step], change, (value) => `${value} of 0–${(count - 1) * step}`);
  fill(main, viewerBar(result, state), make("div", { class: "viewer" },
    make("div", { class: "work" }, make("div", { class: "stages" }, stages.map((stage) => stage.element)),
      through("depth", "Slice", view.depths), through("frame", "Frame", view.frames)),
    make("aside", {}, results.map(caveats), layerControls(results, shared.style, change), classList(result, change), reports(results),
      make("p", { class: "quiet" }, "Keys: o original, b outlines, l labels, j objects, n next, p previous, comma and full stop for slices, Esc back."))));
  startTogether(stages, state.at?.split(",").map(Number), (at) => amend({ at: at.map((value, i) => +(i < 2 ? value.toFixed(2) : value.toPrecision(4))).join() }));
  return () => stages.forEach((stage) => stage.map.off("moveend").remove());
}

function viewerKey(key) {
  const layer = Object.keys(SWITCHES).find((name) => SWITCHES[name] === key);
  document.getElementById(layer ? `off-${layer}` : { n: "next", p: "previous", Escape: "back" }[key])?.click();
  const through = document.getElementById("depth") ?? document.getElementById("frame");
  if (through && [",", "."].includes(key)) {
    through.stepUp(key === "." ? 1 : -1);
    through.dispatchEvent(new Event("input"));
  }
}
