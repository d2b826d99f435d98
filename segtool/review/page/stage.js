// One result in a Leaflet map, with a readout of what lies under the pointer.
const MOST_MAGNIFIED = 64; // screen pixels to one of the image
const SIDES = ["left", "right", "top", "bottom"];

class Stage {
  // `state` holds the slice and the style, and is shared by the stages that stand side by side.
  constructor(result, state, titled) {
    Object.assign(this, { result, state, view: result.view, canvases: new Map() });
    this.readout = make("div", { class: "readout" });
    this.object = make("div", { class: "object", hidden: true });
    const sides = this.view.sides.map((letter, i) => make("span", { class: `side ${SIDES[i]}` }, letter));
    this.area = make("div", { class: "map", role: "application", "aria-label": `${result.name}: arrows pan, plus and minus zoom` }, sides, this.object);
    this.element = make("div", { class: "stage" }, titled && make("h3", {}, result.name), this.area, this.readout);
  }

  get slice() { return sliceOf(this.view, this.state.frame, this.state.depth); }

  place(x, y) { return L.latLng(-y * this.view.aspect * this.fit, x * this.fit); }

  pixel({ lat, lng }) { return [lng / this.fit, -lat / (this.view.aspect * this.fit)]; }

  // Zoom 0 shows the whole image, at `fit` screen pixels to each of its own.
  start(at) {
    const { width, height, aspect } = this.view;
    this.fit = 0.97 * Math.min(this.area.clientWidth / width, this.area.clientHeight / (height * aspect)) || 1;
    const bounds = L.latLngBounds(this.place(0, 0), this.place(width, height)), maxZoom = Math.max(Math.ceil(Math.log2(MOST_MAGNIFIED / this.fit)), 1);
    this.map = L.map(this.area, { crs: L.CRS.Simple, minZoom: -1, maxZoom, attributionControl: false, fadeAnimation: false, wheelPxPerZoomLevel: 120 });
    const [x, y, magnified] = at?.length === 3 && at.every(Number.isFinite) && at[2] > 0 ? at : [width / 2, height / 2, this.fit];
    this.map.setView(this.place(x, y), Math.round(Math.log2(magnified / this.fit)));
    const layer = new L.GridLayer({ bounds, minZoom: -1, maxZoom, keepBuffer: 1, updateWhenIdle: false });
    layer.createTile = (coordinates, done) => {
      const canvas = make("canvas", { width: 256 * DENSITY, height: 256 * DENSITY });
      this.canvases.set(canvas, coordinates);
      this.draw(canvas).then(() => done(null, canvas));
      return canvas;
    };
    layer.on("tileunload tileabort", ({ tile }) => this.canvases.delete(tile)).addTo(this.map);
  }

  draw(canvas) {
    const { x, y, z } = this.canvases.get(canvas), side = 256 / (this.fit * 2 ** z);
    const box = { x: x * side, y: (y * side) / this.view.aspect, scale: side / canvas.width };
    return paint(canvas, this.result, this.slice, box, this.state.style).catch((error) => fill(this.readout, error.message));
  }

  redraw() {
    for (const canvas of this.canvases.keys()) this.draw(canvas);
    if (this.pointed) this.point(...this.pointed);
  }

  // Its centre and magnification, which mean the same in a window of any size.
  get at() { return [...this.pixel(this.map.getCenter()), this.fit * 2 ** this.map.getZoom()]; }

  follow(other) {
    const [x, y] = other.at;
    this.map.setView(this.place(x, y), other.map.getZoom(), { animate: false });
  }

  // The pixel as the file counts it, however the slice has been turned.
  stored(x, y) {
    const { swapped, corner, step } = this.view, [down, across] = swapped ? [x, y] : [y, x];
    return [Math.abs(corner[1] - Math.floor(across / step) * step), Math.abs(corner[0] - Math.floor(down / step) * step)];
  }

  async point(x, y) {
    const { result, view } = this, pointed = (this.pointed = [x, y]), { heat } = this.state.style;
    const inside = x >= 0 && y >= 0 && x < view.width && y < view.height, has = (layer) => view.layers.includes(layer);
    const [label, best, other, id] = inside ? await probe(result, this.slice, x, y, ["labels", "best", `class${heat}`, "objects"]).catch(() => []) : [];
    const rows = id && result.table ? await measurements(result, id).catch(() => []) : [];
    if (this.pointed !== pointed) return;
    const own = result.byId.get(label), asked = result.byId.get(+heat), [column, line] = this.stored(x, y);
    const chance = (value) => `probability ${Math.round(value / 2.55)}%`;
    const parts = [
      `x ${column}, y ${line}`, has("labels") && (own ? [swatch(own), own.name] : "left out"), own && has("probs") && chance(best),
      asked && asked !== own && has("probs") && `${asked.name}: ${chance(other)}`, id && `object ${id}`,
    ];
    fill(this.readout, inside && parts.filter(Boolean).flatMap((part, i) => [i && " · ", part]));
    fill(this.object, table(rows.map(([name, value]) => [name, /^-?\d*\.\d+(e[-+]?\d+)?$/.test(value) ? plain(+value) : value])));
    this.object.hidden = !rows.length;
    this.object.classList.toggle("aside", this.map.latLngToContainerPoint(this.place(x, y)).x > 0.55 * this.area.clientWidth);
  }
}

// Starts stages that zoom, pan and point together.
function startTogether(stages, at, moved) {
  let following = false;
  for (const stage of stages) stage.start(at);
  for (const stage of stages) {
    const pointAt = (place) => stages.forEach((each) => each.point(...stage.pixel(place)));
    stage.map.on("mousemove click", ({ latlng }) => pointAt(latlng));
    stage.map.on("move zoomend", () => {
      if (following) return;
      following = true;
      for (const other of stages) if (other !== stage) other.follow(stage);
      following = false;
    });
    stage.map.on("moveend", () => {
      if (following) return;
      moved(stage.at);
      if (stage.area.matches(":focus-visible:not(:hover)")) pointAt(stage.map.getCenter());
    });
    stage.area.addEventListener("focus", () => stage.area.matches(":focus-visible:not(:hover)") && pointAt(stage.map.getCenter()));
  }
}
