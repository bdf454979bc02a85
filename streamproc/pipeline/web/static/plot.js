import { OUTLIER, colour } from "./format.js";
import { closest, distance, extent, middle, placer, scale, steady } from "./geometry.js";

const MARGIN = { left: 52, right: 8, top: 8, bottom: 24 };
const FONT = "11px system-ui, sans-serif";

/** The scatter plot. A unit of distance is as long on one axis as on the other. */
export class Plot {
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.marks = [];
    this.drawn = [];
    this.highlighted = null;
    this.zoomed = null;
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  show(frame) {
    const place = placer(frame);
    this.frame = frame;
    this.marks = frame.points.map(([id, cluster, vector]) => ({ id, cluster, at: place(vector, id) }));
    if (this.marks.length) this.ranges = [0, 1].map((axis) => steady(this.ranges?.[axis], extent(this.marks, axis)));
    this.draw();
  }

  highlight(cluster) {
    this.highlighted = cluster;
    this.draw();
  }

  /** The point within a few pixels of a position on the canvas, if any. */
  pointAt(x, y) {
    return closest(this.drawn.filter((mark) => distance(mark, x, y) < 8), x, y);
  }

  /** Scale the view about a position on the canvas. Zooming out stops at the whole picture. */
  zoom(factor, ...pixel) {
    if (!this.axes) return;
    const ranges = this.axes.map(({ value, from, to }, axis) => [from, to].map(
      (end) => value(pixel[axis] + (end - pixel[axis]) * factor),
    ));
    const narrower = ranges.some(([low, high], axis) => high - low < this.ranges[axis][1] - this.ranges[axis][0]);
    this.zoomed = narrower ? ranges : null;
    this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    if (!this.ranges) return;
    const [across, up] = (this.axes = this.fit(this.zoomed ?? this.ranges, width, height));
    this.drawn = this.marks
      .filter(({ at: [x, y] }) => !this.zoomed || (across.holds(x) && up.holds(y)))
      .map((mark) => ({ ...mark, pixel: [across.pixel(mark.at[0]), up.pixel(mark.at[1])] }));
    this.drawGrid(across, up);
    for (const mark of this.drawn) this.drawMark(mark);
    this.drawNames();
  }

  fit(ranges, width, height) {
    const ends = [[MARGIN.left, width - MARGIN.right], [height - MARGIN.bottom, MARGIN.top]];
    const units = (this.frame.dimensions === 2 && this.frame.scale) || [1, 1];
    const steps = ranges.map(([low, high], axis) => (high - low) / Math.abs(ends[axis][1] - ends[axis][0]));
    const shared = Math.max(steps[0] / units[0], steps[1] / units[1]);
    const step = (axis) => (this.frame.dimensions === 1 ? steps[axis] : shared * units[axis]);
    return ranges.map(([low, high], axis) => scale((low + high) / 2, step(axis), ...ends[axis]));
  }

  drawGrid(across, up) {
    const { pen, frame } = this;
    const write = (text, x, y, textAlign) => Object.assign(pen, { textAlign }).fillText(text, x, y);
    Object.assign(pen, { font: FONT, fillStyle: "#8e9aad", strokeStyle: "#ffffff0e", textBaseline: "middle" });
    let written = 0;
    for (const [tick, text] of across.ticks) {
      const [x, half] = [across.pixel(tick), pen.measureText(text).width / 2 + 4];
      pen.strokeRect(x, up.to, 0, up.from - up.to);
      if (frame.dimensions > 2 || x - half < written || x + half > across.to + MARGIN.right) continue;
      write(text, x, up.from + 14, "center");
      written = x + half;
    }
    for (const [tick, text] of frame.dimensions > 1 ? up.ticks : []) {
      if (frame.metric === "haversine" && Math.abs(tick) > 90) continue;
      pen.strokeRect(across.from, up.pixel(tick), across.to - across.from, 0);
      if (frame.dimensions === 2) write(text, Math.max(across.from - 8, pen.measureText(text).width), up.pixel(tick), "right");
    }
  }

  drawMark({ cluster, pixel: [x, y] }) {
    const { pen } = this;
    pen.globalAlpha = this.highlighted === null || this.highlighted === cluster ? 0.8 : 0.12;
    pen.fillStyle = pen.strokeStyle = colour(cluster);
    if (cluster === OUTLIER) {
      pen.stroke(new Path2D(`M${x - 2.5} ${y - 2.5}l5 5m0 -5l-5 5`));
    } else {
      pen.beginPath();
      pen.arc(x, y, this.drawn.length > 1000 ? 2 : 3, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  /** Largest first, leaving out those that would cover another. */
  drawNames() {
    const named = [];
    for (const { cluster } of this.frame.clusters) {
      const members = this.drawn.filter((mark) => mark.cluster === cluster);
      if (!members.length || (this.highlighted ?? cluster) !== cluster) continue;
      const mark = middle(members);
      if (named.some((other) => distance(other, ...mark.pixel) < 30)) continue;
      named.push(mark);
      // Above the middle, or it would hide a tight cluster.
      this.drawName(cluster, [mark.pixel[0], Math.max(12, mark.pixel[1] - 14)]);
    }
  }

  drawName(cluster, [x, y]) {
    const pen = Object.assign(this.pen, { globalAlpha: 1, font: `bold ${FONT}`, textAlign: "center" });
    const width = pen.measureText(cluster).width + 13;
    Object.assign(pen, { fillStyle: "#0c1017e0", strokeStyle: colour(cluster) }).beginPath();
    pen.roundRect(x - width / 2, y - 10, width, 20, 10);
    pen.fill();
    pen.stroke();
    Object.assign(pen, { fillStyle: "#fff" }).fillText(cluster, x, y + 1);
  }
}
