import { measure } from "./format.js";

export function placer(frame) {
  if (frame.metric === "haversine") return ([latitude, longitude]) => [((longitude + 540) % 360) - 180, latitude];
  if (frame.dimensions === 1) return ([value], id) => [value, scatter(id)];
  return (vector) => vector;
}

/** A fixed height from 0 to 1 for each id, so that points on a line do not hide each other. */
function scatter(id) {
  const hash = [...id].reduce((state, letter) => Math.imul(state ^ (state >>> 15) ^ letter.codePointAt(0), 0x9e3779b1), 1);
  return (hash >>> 0) / 2 ** 32;
}

/** The range of all clustered points and the outliers near them. Farther ones are drawn at the edge. */
export function extent(marks, axis) {
  const span = (some) => [Math.min, Math.max].map((pick) => pick(...some.map((mark) => mark.at[axis])));
  const clustered = marks.filter((mark) => mark.cluster >= 0);
  const [low, high] = span(clustered.length ? clustered : marks);
  const reach = (high - low) / 2;
  return span(marks.filter(({ at }) => at[axis] >= low - reach && at[axis] <= high + reach));
}

/** Keeps the range in use while it fits, so that the picture does not jump with each new point. */
export function steady(current, [low, high]) {
  if (current && low >= current[0] && high <= current[1] && high - low > 0.75 * (current[1] - current[0])) return current;
  const padding = 0.04 * (high - low) || Math.abs(low) * 1e-3 || 1;
  return [low - padding, high + padding];
}

/** An axis that runs from pixel `from` to pixel `to`, at `step` units a pixel. */
export function scale(middle, step, from, to) {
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
    holds: (value) => value >= low && value <= low + length,
    pixel: (value) => from + (to - from) * Math.min(1, Math.max(0, (value - low) / length)),
    value: (pixel) => low + (length * (pixel - from)) / (to - from),
  };
}

/** The mark closest to the median of some, which lies among them whatever their shape. */
export function middle(marks) {
  const [x, y] = [0, 1].map((axis) => marks.map((mark) => mark.pixel[axis]).sort((a, b) => a - b)[marks.length >> 1]);
  return closest(marks, x, y);
}

export const distance = (mark, x, y) => Math.hypot(mark.pixel[0] - x, mark.pixel[1] - y);

export const closest = (marks, x, y) =>
  marks.reduce((best, mark) => (distance(mark, x, y) < distance(best, x, y) ? mark : best), marks[0]);
