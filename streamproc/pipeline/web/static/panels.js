// Ids and kept fields are users' text. They enter the page only as text nodes, never as markup.
import { colour, count, measure } from "./format.js";

export const byId = (id) => document.getElementById(id);

const DROP_CAUSES = ["expired", "displaced", "overtaken"];
const RATE_FRAMES = 60;
const RATE_WINDOW = 4; // frames averaged, because updates arrive in batches

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(cluster) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour(cluster);
  return made;
}

/** Leaves an unchanged list alone, so that text in it can be selected. */
function fill(id, rows) {
  const [list, texts] = [byId(id), (nodes) => JSON.stringify([...nodes].map((node) => node.textContent))];
  if (texts(list.children) !== texts(rows)) list.replaceChildren(...rows);
}

export function showTotals({ app, metric, dimensions, totals }) {
  document.title = `${app} · streamproc`;
  byId("about").textContent = `app ${app} · ${dimensions} dimension${dimensions === 1 ? "" : "s"} · ${metric}`;
  if (!totals) return;
  byId("point-count").textContent = count(totals.points);
  byId("cluster-count").textContent = count(totals.clusters);
  byId("outlier-count").textContent = count(totals.outliers);
  byId("outlier-share").textContent = totals.points ? `${((100 * totals.outliers) / totals.points).toFixed(1)}%` : "";
  byId("model").textContent = count(totals.model);
  fill("advice", totals.advice.map((text) => element("li", {}, text)));
  showDropped(totals.intake ?? {});
}

function showDropped(intake) {
  const causes = DROP_CAUSES.filter((cause) => intake[cause]);
  byId("dropped").hidden = !causes.length;
  byId("dropped-count").textContent = count(causes.reduce((sum, cause) => sum + intake[cause], 0));
  byId("dropped-causes").textContent = causes.map((cause) => `${count(intake[cause])} ${cause}`).join(", ");
}

export function showCaption({ points, dimensions, metric, features }) {
  let axes = features?.length ? features.join(" across, ") + (dimensions === 2 ? " up" : " across") : "";
  if (metric === "haversine") axes = "longitude across, latitude up";
  if (dimensions > 2) axes = `projected from ${dimensions} dimensions`;
  const parts = points.length ? [`${count(points.length)} shown`, axes, "× outlier", "scroll to zoom"] : ["waiting for points"];
  byId("caption").textContent = parts.filter(Boolean).join(" · ");
}

export function showClusters({ clusters, dimensions, totals }, highlight) {
  byId("cluster-caption").textContent = totals?.clusters > clusters.length ? `the ${clusters.length} largest` : "";
  fill("clusters", clusters.map(({ cluster, size, radius, centroid, exemplars, fields }) => {
    const members = exemplars.map((id) => describeExemplar(id, fields));
    return element(
      "tr",
      { onmouseenter: () => highlight(cluster) },
      element("td", {}, swatch(cluster), cluster),
      element("td", {}, count(size)),
      element("td", {}, measure(radius)),
      element("td", {}, centroid.map((value) => measure(value, dimensions > 3 ? 2 : 4)).join(", ") + (dimensions > centroid.length ? ", …" : "")),
      element("td", { title: members.join("\n") }, members.join(", ")),
    );
  }));
}

function describeExemplar(id, fields = {}) {
  const values = Object.hasOwn(fields, id) ? Object.values(fields[id] ?? {}) : [];
  const texts = values.map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
  return texts.length ? `${id} (${texts.join("; ")})` : id;
}

export function showEvents({ events }) {
  fill("events", events.map((event) => element(
    "li",
    {},
    element("span", { className: `type ${event.type}` }, event.type),
    element("span", {}, swatch(event.cluster), describeEvent(event)),
    element("time", {}, new Date(event.time * 1000).toLocaleTimeString("en-GB")),
  )));
}

function describeEvent({ type, cluster, parents, size }) {
  const others = parents.filter((parent) => parent !== cluster).join(", ");
  return {
    born: `Cluster ${cluster}, with ${count(size)} points`,
    merged: `Cluster ${cluster} took in ${others}, and has ${count(size)} points`,
    split: `Cluster ${cluster} left ${others}, with ${count(size)} points`,
    died: `Cluster ${cluster} ended`,
  }[type];
}

export class RateMeter {
  frames = [];
  rates = [];

  show({ time, applied }) {
    if (time === this.frames.at(-1)?.time) return;
    this.frames = [...this.frames, { time, applied }].slice(-RATE_WINDOW);
    if (this.frames.length < 2) return;
    const [oldest] = this.frames;
    // A shard's count starts again when it moves to another worker.
    const rises = Object.entries(applied).map(([shard, now]) => Math.max(0, now - (oldest.applied[shard] ?? now)));
    this.rates = [...this.rates, rises.reduce((sum, rise) => sum + rise, 0) / (time - oldest.time)].slice(-RATE_FRAMES);
    const [top, start] = [Math.max(1, ...this.rates), RATE_FRAMES - this.rates.length];
    byId("rate").textContent = count(this.rates.at(-1));
    byId("rates").setAttribute("points", this.rates.map((rate, at) => `${start + at},${20 - (20 * rate) / top}`).join(" "));
  }
}
