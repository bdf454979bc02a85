// The list of an app's groups, and the header's note of which one is open.
import { address, link, subject } from "./address.js";
import { find, findPoint, request } from "./api.js";
import { byId, element, fill, text } from "./dom.js";
import { count, date } from "./format.js";
import { note, pager } from "./pieces.js";

/** Whether the page shows the list of groups, and not one group or an app that has none. */
export const isChoosing = (about) => about.grouped && !address().group;

export function showChosenGroup(about) {
  const { group } = address();
  document.body.classList.toggle("choosing", isChoosing(about));
  byId("search").placeholder = isChoosing(about) ? "Search groups" : "Search names, members' text and ids";
  fill(
    byId("group"),
    group && [
      element("a", { href: link({ group: null }) }, about.grouped ? "All groups" : "The whole app"),
      " › ",
      element("strong", {}, text(group)),
    ],
  );
}

export async function groupPanel(at) {
  // An alert may link to a cluster or a point without knowing its group.
  const linked = at.point ? await findPoint(at.point) : subject(at) && (await findLiveOrEnded(at));
  if (linked?.group && isSame(at, address())) location.replace(link({ ...at, group: linked.group }));

  const { search, sort = "size", start } = at;
  const list = await request("view/groups", { search, sort, start });
  if (!list.found) return { body: note(search ? "No group has these words in its name." : "No groups yet.") };
  const sorter = (selector, key, title) =>
    element(selector, { href: link({ search, sort: key }), "aria-current": key === sort }, title);
  const end = list.start + list.rows.length;
  const head = element(
    "div.columns",
    {},
    sorter("a", "name", "Name"),
    pager(list.start, list.rows.length, list.found, "group", {
      Previous: list.start > 0 && link({ search, sort, start: list.start - list.page }),
      Next: end < list.found && link({ search, sort, start: end }),
    }),
    sorter("a.figure", "size", "Points"),
    element("span.figure", {}, "Clusters"),
    element("span.figure", {}, "Outliers"),
    sorter("a.figure.latest", "recent", "Newest point"),
  );
  return { head, body: element("ol.rows", { id: "groups" }, list.rows.map(groupRow)) };
}

const findLiveOrEnded = async (at) =>
  (await find(subject(at))) ?? (at.cluster !== undefined && (await find(subject(at), { ended: true })));

const isSame = (one, other) => link(one) === link(other);

const groupRow = ({ group, points, clusters, outliers, last_seen: latest, advice }) =>
  element(
    "li.entry",
    {},
    element(
      "a.row",
      { href: link({ group }) },
      element(
        "span.what",
        {},
        element("strong", {}, text(group)),
        advice.map((sentence) => element("small.text", {}, text(sentence))),
      ),
      [points, clusters, outliers].map((number) => element("span.figure", {}, count(number))),
      element("time.figure.latest", {}, latest === null ? "–" : date(latest)),
    ),
  );
