// Loading a result's scripts and decoding their planes. pyramid.py writes them.
const KEPT_SCRIPTS = 96;
const scripts = new Map();

function load(result, name) {
  const src = `${data.gallery}/${result.key}/${name}.js?${result.version}`;
  const loading = scripts.get(src) ?? new Promise((resolve, reject) => {
    const onload = () => {
      script.remove();
      if (script.payload) resolve(script.payload);
      else reject(new Error(`Its files in ${data.gallery} are missing. Copy that hidden folder too, or run segtool report again.`));
    };
    const script = make("script", { src, onload, onerror: onload });
    document.head.append(script);
  });
  scripts.delete(src); // a Map keeps its order, so the first is the one least recently used
  scripts.set(src, loading);
  if (scripts.size > KEPT_SCRIPTS) scripts.delete(scripts.keys().next().value);
  return loading;
}

function blobOf(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Blob([bytes]);
}

async function inflate(base64, length) {
  const buffer = await new Response(blobOf(base64).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  return new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[buffer.byteLength / length](buffer);
}

// A bitmap for the picture, numbers for the rest; nothing for a class that has no probability in this tile.
function planeOf(tile, name) {
  if (!tile[name]) return null;
  tile.decoded ??= {};
  return (tile.decoded[name] ??= name === "picture" ? createImageBitmap(blobOf(tile[name])) : inflate(tile[name], tile.width * tile.height));
}

const loadTile = (result, { frame, depth }, level, tileRow, column) => load(result, `${frame}-${depth}-${level}-${tileRow}-${column}`);

// The stored slice nearest to the one asked for; by default the middle one.
function sliceOf(view, frame, depth) {
  const nearest = ([count, step], wanted) => step * clamp(Number.isFinite(+wanted) ? Math.round(wanted / step) : count >> 1, 0, count - 1);
  return { frame: nearest(view.frames, frame), depth: nearest(view.depths, depth) };
}

// What the finest level holds at a pixel.
async function probe(result, slice, x, y, names) {
  const { step, tile: side } = result.view, column = Math.floor(x / step), line = Math.floor(y / step);
  const tile = await loadTile(result, slice, 0, Math.floor(line / side), Math.floor(column / side));
  const planes = await Promise.all(names.map((name) => planeOf(tile, name)));
  return planes.map((plane) => plane?.[(line % side) * tile.width + (column % side)] ?? 0);
}

async function measurements(result, id) {
  const { columns, rows } = await load(result, `objects-${Math.floor(id / result.table)}`);
  return columns.map((name, i) => [name, rows[id]?.[i]]).filter(([, value]) => value);
}
