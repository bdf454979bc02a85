import { OUTLIER, colour, measure } from "./format.js";

const MARGIN = { left: 52, right: 8, top: 8, bottom: 24 };
const FONT = "11px system-ui, sans-serif";

/** The scatter plot. A unit of distance is as long on one axis as on the other. */
export class Plot {
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.marks = [];
    this.highlighted = null;
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  show(frame) {
    const place = placer(frame);
    this.frame = frame;
    this.marks = frame.points.map(([id, cluster, vector]) => ({ id, cluster, at: place(vector, id) }));
    this.centres = frame.clusters.map((record) => ({ cluster: record.cluster, at: place(record.place) }));
    if (this.marks.length) this.ranges = [0, 1].map((axis) => steady(this.ranges?.[axis], extent(this.marks, axis)));
    this.draw();
  }

  highlight(cluster) {
    this.highlighted = cluster;
    this.draw();
  }

  /** The point within a few pixels of a position on the canvas, if any. */
  pointAt(x, y) {
    const distance = (mark) => Math.hypot(mark.pixel[0] - x, mark.pixel[1] - y);
    return this.marks.filter((mark) => distance(mark) < 8).sort((a, b) => distance(a) - distance(b))[0];
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    if (!this.marks.length) return;
    const [across, up] = this.fit(width, height);
    const toPixel = ([x, y]) => [across.pixel(x), up.pixel(y)];
    this.drawGrid(across, up);
    for (const mark of this.marks) this.drawMark(Object.assign(mark, { pixel: toPixel(mark.at) }));
    for (const centre of this.centres) this.drawName(centre.cluster, toPixel(centre.at));
  }

  fit(width, height) {
    const ends = [[MARGIN.left, width - MARGIN.right], [height - MARGIN.bottom, MARGIN.top]];
    const units = (this.frame.dimensions === 2 && this.frame.scale) || [1, 1];
    const steps = this.ranges.map(([low, high], axis) => (high - low) / Math.abs(ends[axis][1] - ends[axis][0]));
    const shared = Math.max(steps[0] / units[0], steps[1] / units[1]);
    const step = (axis) => (this.frame.dimensions === 1 ? steps[axis] : shared * units[axis]);
    return this.ranges.map(([low, high], axis) => scale((low + high) / 2, step(axis), ...ends[axis]));
  }

  drawGrid(across, up) {
    const { pen, frame } = this;
    const write = (text, x, y, textAlign) => Object.assign(pen, { textAlign }).fillText(text, x, y);
    Object.assign(pen, { font: FONT, fillStyle: "#8e9aad", strokeStyle: "#ffffff0e", textBaseline: "middle" });
    for (const [tick, text] of across.ticks) {
      pen.strokeRect(across.pixel(tick), up.to, 0, up.from - up.to);
      if (frame.dimensions <= 2) write(text, across.pixel(tick), up.from + 14, "center");
    }
    for (const [tick, text] of frame.dimensions > 1 ? up.ticks : []) {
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
      pen.arc(x, y, this.marks.length > 1000 ? 2 : 3, 0, 2 * Math.PI);
      pen.fill();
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

function placer(frame) {
  if (frame.metric === "haversine") return ([latitude, longitude]) => [((longitude + 540) % 360) - 180, latitude];
  if (frame.dimensions === 1) return ([value], id) => [value, id === undefined ? 0.5 : scatter(id)];
  return (vector) => vector;
}

/** A fixed height from 0 to 1 for each id, so that points on a line do not hide each other. */
function scatter(id) {
  const hash = [...id].reduce((state, letter) => Math.imul(state ^ (state >>> 15) ^ letter.codePointAt(0), 0x9e3779b1), 1);
  return (hash >>> 0) / 2 ** 32;
}

/** The range of all clustered points and the outliers near them. Farther ones are drawn at the edge. */
function extent(marks, axis) {
  const span = (some) => [Math.min, Math.max].map((pick) => pick(...some.map((mark) => mark.at[axis])));
  const clustered = marks.filter((mark) => mark.cluster >= 0);
  const [low, high] = span(clustered.length ? clustered : marks);
  const reach = (high - low) / 2;
  return span(marks.filter(({ at }) => at[axis] >= low - reach && at[axis] <= high + reach));
}

/** Keeps the range in use while it fits, so that the picture does not jump with each new point. */
function steady(current, [low, high]) {
  if (current && low >= current[0] && high <= current[1] && high - low > 0.75 * (current[1] - current[0])) return current;
  const padding = 0.04 * (high - low) || Math.abs(low) * 1e-3 || 1;
  return [low - padding, high + padding];
}

/** An axis that runs from pixel `from` to pixel `to`, at `step` units a pixel. */
function scale(middle, step, from, to) {
  const length = step * Math.abs(to - from);
  const low = middle - length / 2;
  const decade = 10 ** Math.floor(Math.log10(length / 8));
  const gap = decade * [1, 2, 5, 10].find((factor) => decade * factor >= length / 8);
  const digits = Math.min(15, Math.max(3, Math.ceil(Math.log10(Math.abs(middle) / gap)) + 2));
  const ticks = Array.from({ length: 9 }, (_, index) => (Math.ceil(low / gap) + index) * gap);
  return {
    from,
    to,
    ticks: ticks.filter((tick) => tick <= low + length).map((tick) => [tick, measure(tick, digits)]),
    pixel: (value) => from + (to - from) * Math.min(1, Math.max(0, (value - low) / length)),
  };
}
