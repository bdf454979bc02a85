// The top of the page: totals, the rate, notices, and what an empty app says.
import { byId, element, fill, text } from "./dom.js";
import { count, counted, duration, legible } from "./format.js";

const DROP_CAUSES = {
  expired: "older than --window",
  displaced: "older than all of --max-points",
  overtaken: "overtaken by a later record of the same id",
};
const RATE_FRAMES = 60;
const RATE_SECONDS = 4; // averaged, because updates arrive in batches
const RECENT_REJECT_SECONDS = 600;

export function forgetTotals() {
  for (const id of ["point-count", "cluster-count", "outlier-count"]) fill(byId(id), "–");
  for (const id of ["outlier-share", "notices"]) fill(byId(id));
}

export function showOverview({ about, group, totals, input, rejects, time }) {
  const empty = !totals?.points;
  document.title = `${group ? `${legible(group)} · ` : ""}${about.app} · streamproc`;
  const texts = {
    about: `${about.app} · ${counted(about.dimensions, "dimension")} · ${about.metric}`,
    "point-count": count(totals?.points ?? 0),
    "cluster-count": count(totals?.clusters ?? 0),
    "outlier-count": count(totals?.outliers ?? 0),
    "outlier-share": empty ? "" : d3.format(".1%")(totals.outliers / totals.points),
    "model-age": totals ? duration(time - totals.time) : "–",
    model: totals ? `model ${count(totals.model)}` : "",
    lag: input ? count(input.end - input.done) : "–",
  };
  for (const [id, words] of Object.entries(texts)) fill(byId(id), words);
  fill(
    byId("notices"),
    totals?.advice.map((advice) => element("p.notice", {}, legible(advice))),
    dropped(totals?.intake ?? {}),
    rejects && (empty || time - rejects.time < RECENT_REJECT_SECONDS) && rejected(rejects, time),
  );
  byId("empty").hidden = !empty;
  document.querySelector("main").hidden = empty && !group; // a group's ended clusters and events may outlast its points
  fill(
    byId("empty"),
    empty && (group ? element("h2", {}, "No live point is in this group") : howToSend(about, totals)),
  );
}

function dropped(intake) {
  const causes = Object.keys(DROP_CAUSES).filter((cause) => intake[cause]);
  const total = counted(
    d3.sum(causes, (cause) => intake[cause]),
    "update",
  );
  const parts = causes.map((cause) => `${count(intake[cause])} ${DROP_CAUSES[cause]}`);
  return causes.length > 0 && element("p.notice", { id: "dropped" }, `Dropped ${total}: ${parts.join(", ")}.`);
}

function rejected({ topic, read, reasons, time }, now) {
  return element(
    "div.notice",
    { id: "rejects" },
    `Records were rejected, the last ${duration(now - time)} ago. They are in `,
    element("code", {}, topic),
    read > 1 ? `. The latest ${count(read)} had these reasons:` : ". The reason:",
    element(
      "ul",
      {},
      reasons.map(([reason, times]) => element("li", {}, `${count(times)} × `, text(reason))),
    ),
  );
}

function howToSend({ topic, fields, plain, keyed, dimensions, send }, totals) {
  const vector =
    dimensions > 4
      ? `0.1, 0.2, … ${dimensions} numbers`
      : d3
          .range(dimensions)
          .map((at) => at + 0.5)
          .join(", ");
  return [
    element(
      "h2",
      {},
      totals?.intake?.upserts ? "No points are live: all were deleted or have expired" : "No points yet",
    ),
    element("p", {}, "Send the rows of a CSV, JSON Lines, Parquet or .npy file:"),
    element("pre", {}, send),
    element(
      "p",
      {},
      "Or write JSON objects to the topic ",
      element("code", {}, topic),
      keyed && ", each keyed by its point's id",
      plain && [", such as ", element("code", {}, `{"vector": [${vector}]}`)],
      fields.length > 0 && [", with the fields ", element("code", {}, text(fields.join(", ")))],
      ".",
    ),
  ];
}

export class RateMeter {
  #frames = [];
  #rates = [];

  show({ time, applied }) {
    if (time <= this.#frames.at(-1)?.time) return;
    this.#frames = [...this.#frames.filter((frame) => time - frame.time < RATE_SECONDS), { time, applied }];
    if (this.#frames.length < 2) return fill(byId("rate"), "–");
    const [oldest] = this.#frames;
    // A shard's count starts again when it moves to another worker.
    const rise = d3.sum(Object.entries(applied), ([shard, now]) => Math.max(0, now - (oldest.applied[shard] ?? now)));
    const rates = (this.#rates = [...this.#rates, rise / (time - oldest.time)].slice(-RATE_FRAMES));
    const [top, start] = [Math.max(1, ...rates), RATE_FRAMES - rates.length];
    fill(byId("rate"), count(rates.at(-1)));
    byId("rates").setAttribute("points", rates.map((rate, at) => `${start + at},${20 - (20 * rate) / top}`).join(" "));
  }
}
