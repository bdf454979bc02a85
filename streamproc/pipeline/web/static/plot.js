// The plot: asks for the points in view, and works out where each thing lies on the screen.
import { address, link } from "./address.js";
import { Feed, request } from "./api.js";
import { Camera } from "./camera.js";
import { byId, element, fill } from "./dom.js";
import { counted, legible } from "./format.js";
import { paintAxes, paintDots, paintIslands, paintLand, paintRing, penFor, showScale } from "./paint.js";
import { Tip } from "./tip.js";
import { placeTitles } from "./titles.js";

const PICKING_PIXELS = 8;
const CORE_PIXELS = 20;

export class Plot {
  feed = new Feed(
    () => this.#load(),
    (frame) => this.#show(frame),
  );
  #about = null;
  #frame = null;
  #land = null;
  #landView = null; // what the land was last drawn for
  #meridian = null;
  #dots = [];
  #islands = [];
  #hovered = null;
  #drawing = false;

  constructor(onFrame) {
    this.onFrame = onFrame;
    this.camera = new Camera(byId("frame"), { onZoom: () => this.draw(), onRest: () => this.#lookAgain() });
    this.tip = new Tip(byId("frame"), (pixel) => this.#pick(pixel));
    byId("plot").onclick = (event) => {
      const picked = this.#pick(d3.pointer(event));
      if (picked) location.assign(link(picked.id === undefined ? { cluster: picked.cluster } : { point: picked.id }));
    };
    byId("zoom-in").onclick = () => this.camera.zoomBy(2);
    byId("zoom-out").onclick = () => this.camera.zoomBy(0.5);
    byId("reset").onclick = () => this.camera.reset();
    byId("features").onchange = () => this.#restart();
    new ResizeObserver(() => this.draw()).observe(byId("frame"));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  /** Start afresh, for this app. */
  open(about) {
    const features = about.dimensions > 2 ? about.features : [];
    const options = (way) =>
      features.map((name, axis) => element("option", { value: axis }, `${legible(name)} ${way}`));
    byId("across").replaceChildren(element("option", { value: "" }, "Islands"), ...options("across"));
    byId("up").replaceChildren(...options("up"));
    byId("up").value = 1;
    byId("features").hidden = !features.length;
    this.#about = about;
    this.#restart();
  }

  highlight(cluster) {
    this.#hovered = cluster;
    this.draw();
  }

  /** Zoom to the open cluster or point. */
  locate() {
    const { cluster, point } = address();
    const shores = (this.#frame?.islands ?? []).filter(([id]) => id === cluster);
    const own = (this.#frame?.points ?? []).filter(([id, label]) => id === point || label === cluster);
    const places = shores.length
      ? shores.flatMap(([, x, y, reach]) => [
          [x - reach, y - reach],
          [x + reach, y + reach],
        ])
      : own.map((member) => this.#place(member, own[0][2]));
    if (places.length) this.camera.frame(places);
  }

  /** Before the next paint of the screen, and only once. */
  draw() {
    if (this.#drawing) return;
    this.#drawing = true;
    requestAnimationFrame(() => {
      this.#drawing = false;
      this.#paint();
      this.tip.update();
    });
  }

  #restart() {
    byId("up").hidden = !byId("across").value;
    this.#frame = this.#meridian = null;
    this.camera.forget();
  }

  #lookAgain() {
    this.camera.focus();
    this.feed.refresh();
  }

  async #load() {
    const { cluster, point } = address();
    const features = byId("across").value ? { across: byId("across").value, up: byId("up").value } : {};
    if (this.#about.metric === "haversine") this.#land ??= withBounds(await request("view/land"));
    const asked = { ...this.camera.region, ...features, cluster, point };
    return { whole: !("left" in asked), ...(await request("view/plot", asked)) };
  }

  #show(frame) {
    this.onFrame(frame);
    if (this.#frame && frame.kind !== this.#frame.kind) return this.#restart();
    if (JSON.stringify(frame) === JSON.stringify(this.#frame)) return this.tip.update(); // an idle app costs no drawing
    this.#frame = frame;
    if (frame.whole && (frame.points.length || frame.islands))
      this.camera.follow(frame.kind, ...this.#wholePicture(frame));
    this.draw();
  }

  /** The ranges that hold it, and the lengths along them that are equally far. */
  #wholePicture({ kind, points, islands, meridian }) {
    if (kind === "islands") {
      return [
        [1, 2].map((axis) => d3.extent(islands.flatMap((one) => [one[axis] - one[3], one[axis] + one[3]]))),
        [1, 1],
      ];
    }
    // The world is cut at another meridian only if that makes the map much narrower.
    const width = (centre) =>
      d3.extent(points, (point) => this.#place(point, centre)[0]).reduce((low, high) => high - low);
    if (kind === "map" && (this.#meridian === null || width(meridian) < width(this.#meridian) - 45))
      this.#meridian = meridian;
    const places = points.map((point) => this.#place(point, this.#meridian));
    if (kind === "map") {
      const [across, up] = [0, 1].map((axis) => d3.extent(places, (place) => place[axis]));
      const squeeze =
        up[1] - up[0] > 75 ? 1 : Math.max(0.2, Math.round(10 * Math.cos((d3.mean(up) * Math.PI) / 180)) / 10);
      return [
        [across, up],
        [1 / squeeze, 1],
      ]; // a region keeps its shape
    }
    const clustered = places.filter((_, row) => points[row][1] >= 0);
    const ranges = [0, 1].map((axis) => nearRange(places, clustered.length ? clustered : places, axis));
    if (kind === "line") return [[ranges[0], [0, 1]], null];
    return [ranges, this.#about.dimensions === 2 ? (this.#about.scale ?? [1, 1]) : null];
  }

  #place([id, , x, y], meridian) {
    if (this.#frame.kind === "map") return [x - 360 * Math.round((x - meridian) / 360), y];
    return [x, this.#frame.kind === "line" ? scatter(id) : y];
  }

  #paint() {
    const visible = this.#frame && this.camera.focus();
    const { x, y } = visible ? this.camera : {};
    const pen = penFor(byId("plot"), x, y);
    this.#paintGround(x, y);
    [this.#dots, this.#islands] = visible ? [this.#dotsInView(x, y), this.#islandsInView(x, y)] : [[], []];
    fill(byId("caption"), visible && this.#caption());
    paintAxes(x, y, visible ? this.#axisNames() : []);
    if (!visible) return fill(byId("titles"));
    const { cluster, point } = address();
    const wanted = this.#hovered ?? cluster; // the others are dimmed only while it is in view
    const highlighted = [...this.#islands, ...this.#dots].some((mark) => mark.cluster === wanted) ? wanted : null;
    paintIslands(pen, this.#islands, highlighted);
    paintDots(pen, this.#dots, highlighted);
    for (const dot of this.#dots) if (dot.id === point) paintRing(pen, dot.pixel);
    placeTitles(this.#titles(highlighted), this.#dots, x, y);
  }

  #paintGround(x, y) {
    const land = x && this.#frame.kind === "map" ? this.#land : null;
    const view = land && [x.domain(), y.domain(), x.range(), y.range(), getComputedStyle(document.body).color].join();
    if (view === this.#landView) return;
    this.#landView = view;
    const pen = penFor(byId("ground"), x, y);
    byId("scale").hidden = byId("credit").hidden = !land;
    if (!land) return;
    paintLand(pen, x, y, land.shores);
    showScale(x, y);
    fill(byId("credit"), land.credit);
  }

  /** In the whole picture, outliers beyond it are drawn at its edge. */
  #dotsInView(x, y) {
    const [across, up] = [x, y].map((scale) => scale.copy().clamp(!this.camera.moved));
    const meridian = d3.mean(x.domain());
    return this.#frame.points.flatMap((point) => {
      const place = this.#place(point, meridian);
      const pixel = [across(place[0]), up(place[1])];
      return within(pixel, x, y) ? [{ id: point[0], cluster: point[1], pixel }] : [];
    });
  }

  #islandsInView(x, y) {
    return (this.#frame.islands ?? [])
      .map(([cluster, across, up, radius]) => ({
        cluster,
        pixel: [x(across), y(up)],
        reach: x(across + radius) - x(across),
      }))
      .filter(({ pixel, reach }) => within(pixel, x, y, reach));
  }

  #titles(highlighted) {
    const [islands, dots] = [d3.index(this.#islands, (one) => one.cluster), d3.group(this.#dots, (dot) => dot.cluster)];
    return d3
      .sort(this.#frame.titles, (title) => title.cluster !== highlighted)
      .flatMap((title) => {
        const [island, members] = [islands.get(title.cluster), dots.get(title.cluster)];
        if (!island && !members) return [];
        return [
          {
            ...title,
            highlighted: title.cluster === highlighted,
            island: Boolean(island),
            disc: island ?? core(members),
          },
        ];
      });
  }

  #axisNames() {
    const { kind, features } = this.#frame;
    const names = features?.map((axis) => legible(this.#about.features[axis] ?? `feature ${axis + 1}`));
    return { plane: names, line: names?.slice(0, 1) }[kind] ?? [];
  }

  #caption() {
    const islands = this.#frame.kind === "islands" && " · each cluster is an island, near those that resemble it";
    return [`${counted(this.#dots.length, "point")} shown · × outlier`, islands];
  }

  /** The dot near a pixel, or else the island under it. */
  #pick(pixel) {
    const dot = closest(this.#dots, pixel);
    if (dot && distance(dot, pixel) < PICKING_PIXELS)
      return { ...dot, title: this.#frame.titles.find((one) => one.cluster === dot.cluster) };
    return this.#islands.find((island) => distance(island, pixel) < island.reach);
  }
}

const distance = (mark, [x, y]) => Math.hypot(mark.pixel[0] - x, mark.pixel[1] - y);

const closest = (marks, pixel) => d3.least(marks, (mark) => distance(mark, pixel));

/** A small disc round the dot closest to the median of some, which lies among them whatever their shape. */
function core(dots) {
  const { pixel } = closest(
    dots,
    [0, 1].map((axis) => d3.median(dots, (dot) => dot.pixel[axis])),
  );
  return {
    pixel,
    reach:
      5 +
      Math.min(
        CORE_PIXELS,
        d3.quantile(dots, 0.9, (dot) => distance(dot, pixel)),
      ),
  };
}

const within = (pixel, x, y, reach = 1) =>
  [x, y].every(
    (scale, axis) => pixel[axis] > d3.min(scale.range()) - reach && pixel[axis] < d3.max(scale.range()) + reach,
  );

/** The range of the clustered places and of those near them. Farther ones would squash the clusters into a dot. */
function nearRange(places, clustered, axis) {
  const [low, high] = d3.extent(clustered, (place) => place[axis]);
  const reach = (high - low) / 2;
  return d3.extent(places.map((place) => place[axis]).filter((value) => value >= low - reach && value <= high + reach));
}

/** A fixed height from 0 to 1 for each id, so that points on a line do not hide each other. */
function scatter(id) {
  const hash = [...id].reduce(
    (state, letter) => Math.imul(state ^ (state >>> 15) ^ letter.codePointAt(0), 0x9e3779b1),
    1,
  );
  return (hash >>> 0) / 2 ** 32;
}

function withBounds({ credit, rings }) {
  return {
    credit,
    shores: rings.map((ring) => ({ ring, across: d3.extent(ring, ([x]) => x), up: d3.extent(ring, ([, y]) => y) })),
  };
}
