// Joins the page's three parts, each of which refreshes itself: the overview, the plot and the side panel.
import { address } from "./address.js";
import { Feed, request, session } from "./api.js";
import { byId } from "./dom.js";
import { Freshness } from "./freshness.js";
import { showChosenGroup } from "./groups.js";
import { RateMeter, forgetTotals, showOverview } from "./overview.js";
import { Panel } from "./panel.js";
import { Plot } from "./plot.js";

const TICK_MS = 200;

const overview = new Feed(() => request("view/overview"), show);
const plot = new Plot((frame) => freshness.noteFrame(frame));
const panel = new Panel();
const freshness = new Freshness([overview, plot.feed, panel.feed]);
let [app, rate, group] = [null, null, address().group];

function show(answer, askedAt) {
  const before = app;
  const { about } = answer;
  // Settings may be corrected within one life, until a point is stored.
  app = JSON.stringify([answer.life, about.app, about.metric, about.dimensions, about.features, about.scale]);
  panel.about = about;
  sessionStorage.setItem("token", session.token); // only one that works outlasts a reload
  if (app !== before) startAfresh(about);
  freshness.note(answer, askedAt);
  showOverview(answer);
  rate.show(answer);
}

function startAfresh(about) {
  rate = new RateMeter();
  freshness.forget();
  openGroup(about);
}

/** Nothing of the group before may stay, even until the first answers come. */
function openGroup(about) {
  group = address().group;
  showChosenGroup(about);
  plot.feed.askedAt = panel.feed.askedAt = null;
  panel.forget();
  panel.open();
  plot.open(about);
}

function refreshAll() {
  for (const feed of app ? freshness.feeds : [overview]) feed.refresh();
  freshness.show();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  session.token = byId("token").value.trim();
  for (const feed of freshness.feeds) feed.failure = null;
  refreshAll();
};
byId("side").addEventListener("click", ({ target }) => target.id === "locate" && plot.locate());
byId("panel").onpointerover = byId("panel").onpointerleave = ({ target }) => {
  const { cluster, theme } = target.closest("[data-cluster], [data-theme]")?.dataset ?? {};
  plot.highlight(cluster ? { cluster: Number(cluster) } : theme ? { theme: Number(theme) } : null);
};
addEventListener("ticked", () => plot.draw());
addEventListener("hashchange", () => {
  if (!app) return overview.refresh();
  if (address().group !== group) {
    forgetTotals();
    openGroup(panel.about);
    return overview.refresh();
  }
  panel.open();
  plot.highlight(null);
  plot.feed.refresh();
});
document.addEventListener("visibilitychange", refreshAll);
setInterval(() => freshness.show(), TICK_MS);
refreshAll();
