// The panels for one cluster and for one point.
import { link } from "./address.js";
import { find, request } from "./api.js";
import { element, text } from "./dom.js";
import { OUTLIER, colour, count, counted, date, duration, measure, radius } from "./format.js";
import { findPoint } from "./lists.js";
import { clusterLink, coordinates, eventList, keptFields, note, pointList, strangeness, swatch } from "./pieces.js";

const MEMBERS = 50;
const EVENTS = 20;
const CHART = { width: 300, height: 60 };

export async function clusterDetails({ cluster, after }, about) {
  const [record, events, members, growth] = await Promise.all([
    find(`clusters/${cluster}`),
    request("events", { cluster, limit: EVENTS }),
    find(`clusters/${cluster}/members`, { limit: MEMBERS, after }),
    request("view/growth", { cluster }),
  ]);
  const history = section("history", "History", eventList(events));
  if (!record || !members) {
    return {
      head: element("h2", {}, `Cluster ${cluster}`),
      body: [note("There is no such cluster now."), events.length > 0 && history],
    };
  }
  const kept = new Map(Object.entries(record.fields ?? {}));
  const title = record.name
    ? [text(record.name), " ", element("small", {}, `cluster ${cluster}`)]
    : `Cluster ${cluster}`;
  const pager = element(
    "span",
    {},
    after && element("a", { href: link({ cluster }) }, "First"),
    members.next && element("a", { href: link({ cluster, after: members.next }) }, "Next"),
  );
  return {
    record,
    head: heading(swatch(cluster), title),
    body: [
      section("typical", "Typical members", pointList(record.exemplars.map((id) => ({ id, fields: kept.get(id) })))),
      facts({
        Size: counted(record.size, "point"),
        Recent: record.recent !== undefined && `${count(record.recent)} in the stream's last ${duration(about.recent)}`,
        Radius: radius(record.radius, about),
        Centre: coordinates(record.centroid, about),
      }),
      growth.times.length > 0 && section("growth", "Growth: its members by event time", growthChart(growth, cluster)),
      history,
      section("members", ["Members", pager], pointList(members.members)),
    ],
  };
}

export async function pointDetails({ point: id }, about) {
  const point = await findPoint(id);
  if (!point) return { head: element("h2", {}, text(id)), body: note("No live point has this id.") };
  const cluster = point.cluster === OUTLIER ? point.nearest : point.cluster;
  const named = cluster !== null && clusterLink(cluster, (await find(`clusters/${cluster}`))?.name);
  return {
    head: heading(text(id)),
    body: [
      keptFields(point.fields),
      facts({
        Label: point.cluster === OUTLIER ? "outlier" : named,
        Nearest: point.cluster === OUTLIER && named,
        Score: strangeness(point.score),
        Membership: point.cluster !== OUTLIER && measure(point.membership),
        "Event time": date(point.time),
        [about.metric === "cosine" ? "Direction" : "Position"]: coordinates(point.vector, about),
      }),
    ],
  };
}

const heading = (...title) =>
  element("div.bar", {}, element("h2", {}, title), element("button", { id: "locate" }, "Zoom to it"));

const section = (id, title, body) => element("section", { id }, element("h3", {}, title), body);

function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value !== false);
  return element(
    "dl.facts",
    {},
    known.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

function growthChart({ times, members }, cluster) {
  const [first, last] = [times[0], times.at(-1)];
  if (first === last) return note(`All are from ${date(first)}.`);
  const [x, y] = [
    d3.scaleLinear([first, last], [0, CHART.width]),
    d3.scaleLinear([0, members.at(-1)], [CHART.height, 0]),
  ];
  const outline = d3.area(x, CHART.height, (_, at) => y(members[at])).curve(d3.curveStepAfter)(times);
  return element(
    "figure",
    {},
    element("small", {}, counted(members.at(-1), "point")),
    element(
      "svg:svg",
      { viewBox: `0 0 ${CHART.width} ${CHART.height}`, preserveAspectRatio: "none" },
      element("svg:path", { d: outline, fill: colour(cluster) }),
    ),
    element("figcaption", {}, element("time", {}, date(first)), element("time", {}, date(last))),
  );
}
