// The plot: asks for the points in view, has them drawn, and answers the pointer.
import { address, link } from "./address.js";
import { Feed, request } from "./api.js";
import { Camera } from "./camera.js";
import { byId, element, fill } from "./dom.js";
import { OUTLIER, count, counted, legible } from "./format.js";
import {
  closest,
  core,
  corners,
  distance,
  dotsInView,
  islandsInView,
  place,
  steadyMeridian,
  territories,
  wholePicture,
} from "./geometry.js";
import { isChoosing } from "./groups.js";
import {
  paintAxes,
  paintDots,
  paintEdgeMarks,
  paintIslands,
  paintLand,
  paintRing,
  paintThemes,
  penFor,
  showScale,
} from "./paint.js";
import { called } from "./pieces.js";
import { selection, toggle } from "./selection.js";
import { Tip } from "./tip.js";
import { placeTitles } from "./titles.js";

const PICKING_PIXELS = 8;
const MAX_ID_LENGTH = 1024; // a longer one names no point, and must not cost the picture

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
      if (event.shiftKey) this.#tick(picked?.cluster);
      else if (picked)
        location.assign(link(picked.id === undefined ? { cluster: picked.cluster } : { point: picked.id }));
    };
    byId("titles").onclick = (event) => {
      if (!event.shiftKey) return;
      event.preventDefault();
      this.#tick(Number(event.target.closest("a").dataset.cluster));
    };
    byId("zoom-in").onclick = () => this.camera.zoomBy(2);
    byId("zoom-out").onclick = () => this.camera.zoomBy(0.5);
    byId("reset").onclick = () => this.camera.reset();
    byId("features").onchange = () => this.#restart();
    new ResizeObserver(() => this.draw()).observe(byId("frame"));
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  /** Start afresh, for this app or group. */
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
    this.draw();
  }

  /** `{cluster}`, `{theme}` or null. */
  highlight(pointedAt) {
    this.#hovered = pointedAt;
    this.draw();
  }

  /** Zoom to the open cluster, theme or point. */
  locate() {
    const [at, { kind, points = [], islands = [] }] = [address(), this.#frame ?? {}];
    const clusters = this.#clustersOf(at);
    const shores = islands.filter(([id]) => clusters.includes(id)).flatMap(corners);
    const own = points.filter(([id, label]) => id === at.point || clusters.includes(label));
    const places = shores.length ? shores : own.map((member) => place(kind, member, own[0][2]));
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

  #clustersOf({ cluster, theme }) {
    if (cluster !== undefined) return [cluster];
    return this.#frame?.themes.find((one) => one.theme === theme)?.clusters ?? [];
  }

  #titleOf(cluster) {
    return this.#frame.titles.find((one) => one.cluster === cluster);
  }

  #tick(cluster) {
    if (cluster > OUTLIER) toggle("cluster", cluster, called(cluster, this.#titleOf(cluster)));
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
    if (isChoosing(this.#about)) return null;
    const { cluster, point } = address();
    const features = byId("across").value ? { across: byId("across").value, up: byId("up").value } : {};
    if (this.#about.metric === "haversine") this.#land ??= withBounds(await request("view/land"));
    const asked = { ...this.camera.region, ...features, cluster, point: point?.length <= MAX_ID_LENGTH ? point : null };
    return { whole: !("left" in asked), ...(await request("view/plot", asked)) };
  }

  #show(frame) {
    if (!frame) return;
    this.onFrame(frame);
    if (this.#frame && frame.kind !== this.#frame.kind) return this.#restart();
    if (JSON.stringify(frame) === JSON.stringify(this.#frame)) return this.tip.update(); // an idle app costs no drawing
    this.#frame = frame;
    if (frame.whole && (frame.points.length || frame.islands)) {
      if (frame.kind === "map") this.#meridian = steadyMeridian(this.#meridian, frame);
      this.camera.follow(frame.kind, wholePicture(frame, this.#about, this.#meridian));
    }
    this.draw();
  }

  #paint() {
    const visible = this.#frame && this.camera.focus();
    const { x, y } = visible ? this.camera : {};
    const pen = penFor(byId("plot"), x, y);
    this.#paintGround(x, y);
    this.#dots = visible ? dotsInView(this.#frame, this.camera) : [];
    this.#islands = visible ? islandsInView(this.#frame, this.camera) : [];
    const beyond = this.#dots.filter((dot) => dot.beyond);
    fill(byId("caption"), visible && this.#caption(beyond.length));
    paintAxes(x, y, visible ? this.#axisNames() : []);
    if (!visible) return fill(byId("titles"));
    const at = address();
    // The others are dimmed only while one of these is in view.
    const wanted = new Set([...this.#clustersOf(this.#hovered ?? at), ...selection.cluster.keys()]);
    const highlighted = new Set(
      [...this.#islands, ...this.#dots].map((mark) => mark.cluster).filter((id) => wanted.has(id)),
    );
    const themes = territories(this.#frame, this.#islands);
    paintThemes(pen, themes);
    paintIslands(pen, this.#islands, highlighted);
    paintDots(pen, this.#dots, highlighted);
    paintEdgeMarks(pen, beyond);
    for (const dot of this.#dots) if (dot.id === at.point) paintRing(pen, dot.pixel);
    placeTitles(themes, this.#titles(highlighted), this.#dots, x, y);
  }

  #paintGround(x, y) {
    const land = x && this.#frame.kind === "map" ? this.#land : null;
    const view = land && [x.domain(), y.domain(), x.range(), y.range(), getComputedStyle(document.body).color].join();
    if (view === this.#landView) return;
    this.#landView = view;
    const pen = penFor(byId("ground"), x, y);
    byId("scale").hidden = byId("credit").hidden = !land;
    if (!land) return;
    paintLand(pen, x, y, land.layers);
    showScale(x, y);
    fill(byId("credit"), land.credit);
  }

  #titles(highlighted) {
    const [islands, dots] = [d3.index(this.#islands, (one) => one.cluster), d3.group(this.#dots, (dot) => dot.cluster)];
    return d3
      .sort(this.#frame.titles, (title) => !highlighted.has(title.cluster))
      .flatMap((title) => {
        const [island, members] = [islands.get(title.cluster), dots.get(title.cluster)];
        if (!island && !members) return [];
        return [
          {
            ...title,
            highlighted: highlighted.has(title.cluster),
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

  #caption(beyond) {
    const beside = this.#frame.themes.length ? "among those of its theme" : "near those that resemble it";
    const islands = this.#frame.kind === "islands" && ` · each cluster is an island, ${beside}`;
    const edge = beyond > 0 && ` · ${count(beyond)} beyond the edge, marked in red`;
    return [`${counted(this.#dots.length, "point")} shown · × outlier`, edge, islands];
  }

  /** The dot near a pixel, or else the island under it. */
  #pick(pixel) {
    const dot = closest(this.#dots, pixel);
    const offshore = (island) => distance(island, pixel) - island.reach;
    const island = d3.least(this.#islands, offshore);
    // Dots cover a small island, which could then never be pointed at.
    const isSmall = island?.reach < 2 * PICKING_PIXELS && offshore(island) < PICKING_PIXELS / 2;
    const isDot = !isSmall && dot && distance(dot, pixel) < PICKING_PIXELS;
    const picked = isDot ? dot : island && offshore(island) < PICKING_PIXELS / 2 ? island : null;
    return picked && { ...picked, title: this.#titleOf(picked.cluster) };
  }
}

function withBounds({ credit, layers }) {
  const bounded = (line) => ({ line, across: d3.extent(line, ([x]) => x), up: d3.extent(line, ([, y]) => y) });
  return {
    credit,
    layers: Object.fromEntries(Object.entries(layers).map(([name, lines]) => [name, lines.map(bounded)])),
  };
}
