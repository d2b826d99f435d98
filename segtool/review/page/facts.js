// A report in plain words.
const TERMS = new Map(Object.entries({
  command: "Method", mode: "Classes were", look: "Image taken for", features: "Observed at each pixel", class_model: "Class model",
  sites: "Units labelled", fitted_on: "Fitted on", group: "Group", smoothness: "Smoothness", temper: "Tempering of the evidence",
  grain: "Grain of the noise", structure: "Share of a class's spread that is not noise",
  normalise: "Intensity scale", scales: "Scales of the features", light: "Uneven light",
  light_range: "Range of the light", fill: "Gaps filled", outlier_share: "Pixels taken for outliers", beta: "Pull between neighbours (β)",
  alpha: "Readiness for new classes (α)", log_alpha: "Readiness for new classes (log α)", gamma: "Readiness for new shared classes (γ)",
  log_gamma: "Readiness for new shared classes (log γ)", delta: "Bond strength (δ)", size_weight: "Weight of class size",
  blend: "Models blended, by what each sees", levels: "Wavelet levels",
  burn_in: "Sweeps discarded", sweeps: "Sweeps kept", r_hat: "Agreement of the chains (R-hat; 1 is best)", left_out: "Pixels left out",
}));
const MEANINGS = new Map(Object.entries({
  "mode supervised": "given", "mode semi-supervised": "learned from labels", "mode unsupervised": "discovered",
  "mode sampled": "discovered, and counted, by sampling", "look natural": "a photograph", "look regions": "flat regions",
  "look objects": "objects on a ground", "light none": "no correction", "light gain": "corrected, as a factor",
  "light offset": "corrected, as an offset", "normalise none": "absolute units", "normalise image": "each image's own",
}));
const CHOICES = ["command", "mode", "look", "features", "class_model", "sites", "fitted_on", "group"];
const term = (key) => TERMS.get(key) ?? key.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

function plain(value) {
  if (value == null) return "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return String(Math.abs(value) >= 1000 ? Math.round(10 * value) / 10 : +value.toPrecision(4));
  if (Array.isArray(value)) return value.map((each) => (typeof each === "object" ? `(${plain(each)})` : plain(each))).join(", ");
  if (typeof value === "object") return Object.entries(value).map(([key, each]) => `${key}: ${plain(each)}`).join(", ");
  return value;
}

function worded(key, value) {
  if (key.endsWith("_share") && typeof value === "number") return percent(value);
  if (key.endsWith("_range") && Array.isArray(value)) return value.map(plain).join(" to ");
  return MEANINGS.get(`${key} ${value}`) ?? plain(value);
}

const wordedRows = (mapping) => Object.entries(mapping ?? {}).map(([key, value]) => [term(key), worded(key, value)]);
const picked = (mapping, keys) => Object.fromEntries(keys.filter((key) => mapping[key] != null).map((key) => [key, mapping[key]]));
const chosen = (about) => ({ ...picked(about, CHOICES), ...about.used });

function figure(caption, ...shapes) {
  const svg = make("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption }, shapes);
  return make("figure", {}, svg, make("figcaption", {}, caption));
}

function trace(caption, chains, burnIn) {
  const low = Math.min(...chains.flat()), high = Math.max(...chains.flat());
  const height = (value) => (high > low ? 92 - (84 * (value - low)) / (high - low) : 50);
  const line = (values) => make("polyline", { points: values.map((v, i) => `${(100 * i) / (values.length - 1 || 1)},${height(v)}`).join(" ") });
  return figure(caption, make("rect", { class: "burn", width: (100 * burnIn) / (chains[0].length || 1), height: 100 }), chains.map(line));
}

function histogram(title, shares) {
  const counts = Object.entries(shares), width = 100 / Math.max(counts.length, 3);
  const bars = counts.map(([, share], i) => make("rect", { x: (i + 0.1) * width, width: 0.8 * width, y: 100 - 100 * share, height: 100 * share }));
  return figure(`${title}: ${counts.map(([k, share]) => `${k} (${Math.round(100 * share)}%)`).join(", ")}`, bars);
}

function charts({ k_posterior: posterior, k_occupied: occupied, traces }) {
  if (!posterior) return null;
  const burnIn = traces && traces.burn_in / traces.every;
  return make("div", { class: "charts" },
    histogram("Number of classes", posterior), occupied && histogram("Counting every class, however small", occupied),
    traces?.class_count && trace("Number of classes, by sweep", traces.class_count, burnIn),
    traces?.log_posterior && trace("Log posterior, by sweep", traces.log_posterior, burnIn));
}

function heldOut({ left_out: leftOut, folds, accuracy, classes = [], ...rest }) {
  const score = (value) => (value == null ? "too few strokes" : percent(value));
  return [
    make("p", {}, accuracy == null ? "There are too few labels to hold some out."
      : `On labelled ${leftOut} held out of the fit (${counted(folds, "fold")}), ${percent(accuracy)} of pixels were right.`),
    classes.length > 0 && table(classes.map((each) => [each.name, score(each.accuracy), each.iou == null ? "" : percent(each.iou)]), ["Class", "Right", "IoU"]),
    table(wordedRows(rest)),
  ];
}

function trust(about) {
  const misfit = about.misfit ? ` That allows for a misfit of ${percent(about.misfit)} between the image and the classes.` : "";
  return [
    about.uncertainty != null && make("p", {}, `The model expects ${percent(about.uncertainty)} of the labels to be wrong.${misfit}`),
    about.validation && heldOut(about.validation),
    about.stopped && make("p", { class: !about.converged && "note" }, `The fit ${about.converged ? "converged" : "did not converge"}: ${about.stopped}.`),
  ];
}

const folded = (title, ...content) => make("details", {}, make("summary", {}, title), ...content);

function facts(about) {
  const files = Object.entries(about.files).map(([name, href]) => make("li", {}, make("a", { href }, name)));
  if (!about.command) return [make("p", { class: "quiet" }, "No report was written for this result."), folded("Files", make("ul", {}, files))];
  const { notes: _, ...input } = about.input ?? {};
  return [
    make("h3", {}, "How far to trust it"), trust(about),
    make("h3", {}, "Chosen and estimated"), table(wordedRows({ ...chosen(about), ...picked(about, ["r_hat"]) })), charts(about),
    about.objects && folded("Objects", table(wordedRows(about.objects))),
    folded("How the input was read", table(wordedRows({ ...input, ...picked(about, ["left_out", "seconds", "version"]) }))),
    folded("Settings", table(Object.entries(about.settings).map(([key, value]) => [key, plain(value)]))),
    folded("Files", make("ul", {}, files)),
  ];
}

// Two runs: their settings, and then their estimates, where they differ. A setting that only one method has counts if it was changed.
function differences(results, abouts) {
  const differing = (title, mappings, name, word) => {
    const keys = [...new Set(mappings.flatMap(Object.keys))];
    const rows = keys.map((key) => [key, ...mappings.map((mapping) => mapping[key])])
      .filter(([, ...pair]) => JSON.stringify(pair[0]) !== JSON.stringify(pair[1]))
      .filter(([key, ...pair]) => !pair.includes(undefined) || plain(pair[0] ?? pair[1]) !== plain(data.defaults[key]))
      .map(([key, ...pair]) => [name(key), ...pair.map((value) => (value === undefined ? "–" : word(key, value)))]);
    return [make("h3", {}, title), rows.length ? table(rows, ["", ...results.map((result) => result.name)]) : make("p", {}, "None.")];
  };
  if (!abouts.every((about) => about.command)) return note("The settings cannot be compared, since a run wrote no report.");
  const outcome = (about) => ({
    ...chosen(about), expected_wrong_share: about.uncertainty, held_out_right_share: about.validation?.accuracy, seconds: about.seconds,
  });
  return make("div", { class: "differences" },
    differing("Settings that differ", abouts.map((about) => ({ command: about.command, ...about.settings })), (key) => key, (_, value) => plain(value)),
    differing("Estimates that differ", abouts.map((about) => ({ ...outcome(about), command: null })), term, worded));
}
