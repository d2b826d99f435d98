// The classes of each shared fit: what they look like, and where they are.
const PATCHES = 6, LARGEST = 5, SHARE_ROWS = 200;

function patch(result, each) {
  const [frame, depth, left, top, side] = result.view.examples[each.id], { width, height } = result.view;
  const hidden = new Set(result.classes.map(({ id }) => id).filter((id) => id !== each.id));
  const style = { original: true, outlines: true, hidden, dim: 0.6, opacity: result.view.layers.includes("picture") ? 0 : 0.7 };
  const [x, y] = [clamp(width - side, 0, left), clamp(height - side, 0, top)];
  const href = link({ result: result.name, frame, depth, at: [x + side / 2, y + side / 2, Math.max(2, 240 / side).toFixed(2)] });
  return make("a", { href, title: result.name },
    lazyCanvas({ "aria-label": `${each.name} in ${result.name}` }, (canvas) => paintFitted(canvas, result, { frame, depth }, [x, y, side, side], style)));
}

const resultLink = (result) => make("a", { href: link({ result: result.name }) }, result.name);

function classCard(fit, members, each) {
  const ranked = members.filter((result) => shareOf(result, each.id)).sort((a, b) => shareOf(b, each.id) - shareOf(a, each.id));
  const pixels = (result, only) => total(result.classes.filter(({ id }) => !only || id === only).map((own) => own.pixels));
  const share = total(members.map((result) => pixels(result, each.id))) / (total(members.map((result) => pixels(result))) || 1);
  return make("article", {}, make("h3", {}, swatch(each), each.name),
    make("div", { class: "quiet" }, `${percent(share)} of all pixels · in ${ranked.length} of ${counted(members.length, "image")}`),
    make("div", { class: "patches" }, ranked.filter((result) => result.view?.examples[each.id]).slice(0, PATCHES).map((result) => patch(result, each))),
    ranked.length > 0 && [
      make("a", { href: link({ filter: `fit:${fit.name}`, sort: `share:${each.id}` }) }, "Largest in"),
      make("ol", {}, ranked.slice(0, LARGEST).map((result) => make("li", {}, resultLink(result), ` ${percent(shareOf(result, each.id))}`))),
    ]);
}

function sharesTable(title, classes, rows) {
  const cells = ([name, share]) => [name, sharesBar(classes, share), ...classes.map((each) => percent(share(each)))];
  return make("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": `Shares by ${title}` },
    table(rows.map(cells), [title, "", ...classes.map((each) => [swatch(each), each.name])]));
}

function classesView({ classes: name }) {
  const fit = data.fits.find((each) => each.name === name) ?? data.fits[0];
  const members = inNameOrder.filter((result) => result.fit === fit.name), classes = members.find((result) => result.classes.length)?.classes ?? [];
  const [shown, pages] = paged(members, SHARE_ROWS, "page"), groups = Object.entries(fit.groups ?? {});
  const choose = (value) => { location.hash = link({ classes: value }); };
  return make("section", { class: "fit" },
    make("div", { class: "bar" }, make("h2", {}, `Classes of ${fit.name}`),
      data.fits.length > 1 && make("label", {}, "Separate fits have unrelated classes: ", choice("Fit", data.fits.map((each) => [each.name, each.name]), fit.name, choose))),
    make("div", { class: "cards" }, classes.map((each) => classCard(fit, members, each))),
    groups.some(([, group]) => group.images.length > 1) && [
      make("h3", {}, "Share of each group"), sharesTable("Group", classes, groups.map(([title, { shares }]) => [title, (each) => shares[each.id] ?? 0])),
    ],
    make("h3", {}, "Share of each image"), sharesTable("Image", classes, shown.map((result) => [resultLink(result), (each) => shareOf(result, each.id)])),
    pages, charts(fit));
}
