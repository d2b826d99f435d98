// Drawing any part of a result at any scale. Outlines are found on the screen's pixels, so they stay thin at any zoom.
const DENSITY = Math.min(Math.ceil(devicePixelRatio), 2);
const HEAT = [[0, 12, 12, 30], [64, 110, 30, 120], [160, 240, 100, 50], [255, 255, 245, 170]];
const HEAT_COLOURS = Array.from({ length: 256 }, (_, value) => {
  const next = Math.max(HEAT.findIndex(([stop]) => stop >= value), 1), [low, high] = [HEAT[next - 1], HEAT[next]];
  return [1, 2, 3].map((c) => low[c] + ((high[c] - low[c]) * (value - low[0])) / (high[0] - low[0]));
});
const OBJECT_COLOUR = [255, 255, 255], BLACK = [0, 0, 0];
const rgb = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

function heatScale(heat) {
  const stops = HEAT.map(([stop, ...colour]) => `rgb(${colour}) ${stop / 2.55}%`);
  const ramp = make("span", { class: "ramp", style: { background: `linear-gradient(90deg, ${stops})` } });
  const [what, most] = heat === "uncertainty" ? ["Chance of a wrong label", "50% or more"] : ["Probability", "100%"];
  return make("p", { class: "quiet" }, `${what}: 0`, ramp, most);
}

// Along one axis of the canvas, with a margin of one: the runs of pixels that fall in each tile, and where in it.
function runs(count, start, scale, length, unit, side) {
  const found = new Map(), within = new Int32Array(count + 2);
  for (let i = 0; i < count + 2; i++) {
    const at = start + (i - 0.5) * scale;
    if (at < 0 || at >= length) continue;
    const cell = Math.floor(at / unit), tile = Math.floor(cell / side);
    within[i] = cell % side;
    if (!found.has(tile)) found.set(tile, { tile, within, from: i });
    found.get(tile).to = i + 1;
  }
  return [...found.values()];
}

async function sampled(parts, name, width, height) {
  const values = new Int32Array((width + 2) * (height + 2)).fill(-1);
  await Promise.all(parts.map(async ({ tile, down, across }) => {
    const plane = await planeOf(tile, name);
    for (let y = down.from; y < down.to; y++) {
      const source = down.within[y] * tile.width, target = y * (width + 2);
      for (let x = across.from; x < across.to; x++) values[target + x] = plane ? plane[source + across.within[x]] : 0;
    }
  }));
  return values;
}

function isEdge(map, i, stride, bothSides) {
  const own = map[i], right = map[i + 1], below = map[i + stride], left = map[i - 1], above = map[i - stride];
  if ((right !== own && right >= 0) || (below !== own && below >= 0)) return true;
  return bothSides && ((left !== own && left >= 0) || (above !== own && above >= 0));
}

function marks(result, style, { labels, objects, heat }, width, height, bothSides) {
  const image = new ImageData(width, height), pixels = image.data, stride = width + 2, colours = [];
  for (const each of result.classes) if (!style.hidden?.has(each.id)) colours[each.id] = rgb(each.colour);
  for (let y = 0, out = 0; y < height; y++) {
    for (let x = 0, i = (y + 1) * stride + 1; x < width; x++, i++, out += 4) {
      const label = labels ? labels[i] : 0, own = label > 0 ? colours[label] : undefined;
      let colour = own, opacity = style.opacity;
      if (objects && objects[i] >= 0 && isEdge(objects, i, stride, bothSides) && (objects[i] || !bothSides)) [colour, opacity] = [OBJECT_COLOUR, 1];
      else if (own && style.outlines && isEdge(labels, i, stride, bothSides)) opacity = 1;
      else if (heat && label > 0) [colour, opacity] = [HEAT_COLOURS[style.heat === "uncertainty" ? Math.min(510 - 2 * heat[i], 255) : heat[i]], style.strength];
      else if (!own && style.dim && label >= 0) [colour, opacity] = [BLACK, style.dim];
      if (!colour) continue;
      pixels[out] = colour[0], pixels[out + 1] = colour[1], pixels[out + 2] = colour[2], pixels[out + 3] = 255 * opacity;
    }
  }
  return image;
}

const scratch = document.createElement("canvas");

// `box` has the place of the canvas's corner in the result's pixels (x, y), and the width of a canvas pixel in them.
async function paint(canvas, result, slice, box, style) {
  const { view } = result, { width, height } = canvas, turn = (canvas.turn = {}), has = (layer) => view.layers.includes(layer);
  const scaleX = box.scale, scaleY = box.scale / view.aspect;
  const level = clamp(Math.floor(Math.log2((DENSITY * Math.sqrt(scaleX * scaleY)) / view.step)), 0, view.top), unit = view.step * 2 ** level;
  const columns = runs(width, box.x, scaleX, view.width, unit, view.tile), rows = runs(height, box.y, scaleY, view.height, unit, view.tile);
  const parts = await Promise.all(rows.flatMap((down) => columns.map(async (across) =>
    ({ down, across, tile: await loadTile(result, slice, level, down.tile, across.tile) }))));
  const [labels, objects, heat, pictures] = await Promise.all([
    has("labels") && sampled(parts, "labels", width, height),
    has("objects") && style.objects && sampled(parts, "objects", width, height),
    has("probs") && style.heat && sampled(parts, style.heat === "uncertainty" ? "best" : `class${style.heat}`, width, height),
    has("picture") && style.original && Promise.all(parts.map(({ tile }) => planeOf(tile, "picture"))),
  ]);
  if (canvas.turn !== turn) return; // it has been asked for something newer
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, width, height);
  context.imageSmoothingEnabled = Math.min(scaleX, scaleY) > 0.5 * unit;
  (pictures || []).forEach((picture, i) => {
    const { down, across } = parts[i], side = unit * view.tile;
    context.save();
    context.beginPath();
    context.rect(across.from - 1, down.from - 1, across.to - across.from, down.to - down.from);
    context.clip();
    context.drawImage(picture, (across.tile * side - box.x) / scaleX, (down.tile * side - box.y) / scaleY,
      (picture.width * unit) / scaleX, (picture.height * unit) / scaleY);
    context.restore();
  });
  Object.assign(scratch, { width, height });
  const magnified = DENSITY > 1 || Math.max(scaleX, scaleY) < 0.4 * unit;
  scratch.getContext("2d").putImageData(marks(result, style, { labels, objects, heat }, width, height, magnified), 0, 0);
  context.drawImage(scratch, 0, 0);
  canvas.dataset.painted = "";
}

// A rectangle of the result, as large as the canvas allows.
function paintFitted(canvas, result, slice, [left, top, width, height], style) {
  const { aspect } = result.view, scale = Math.max(width / canvas.width, (height * aspect) / canvas.height);
  const box = { x: left + (width - canvas.width * scale) / 2, y: top + (height - (canvas.height * scale) / aspect) / 2, scale };
  return paint(canvas, result, slice, box, style);
}
