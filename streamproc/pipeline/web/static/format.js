export const OUTLIER = -1;

export const count = (value) => Math.round(value).toLocaleString("en-US");

// Whole digits are never rounded away: 1,700,000,030 and 1,700,000,000 may be two clusters.
export function measure(value, digits = 3) {
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-3)) return value.toExponential(digits - 1);
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

// Steps of the golden angle keep clusters with nearby ids far apart in hue.
export function colour(cluster) {
  if (cluster < 0) return cluster === OUTLIER ? "#9aa5b5" : "#4b566a";
  return `hsl(${(210 + cluster * 137.508) % 360} 78% ${cluster % 2 ? 62 : 68}%)`;
}

export function labelName(cluster) {
  if (cluster >= 0) return `cluster ${cluster}`;
  return cluster === OUTLIER ? "outlier" : "no label yet";
}
