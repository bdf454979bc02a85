// The side panel: whichever list or details the address names, with the search box, renaming and correcting.
import { address, link, subject } from "./address.js";
import { Feed } from "./api.js";
import { Corrector, correctionPanel } from "./corrections.js";
import { clusterDetails, pointDetails, themeDetails } from "./details.js";
import { byId, fill, text } from "./dom.js";
import { groupPanel, isChoosing } from "./groups.js";
import { clusterPanel, endedPanel, eventPanel, outlierPanel, themePanel } from "./lists.js";
import { note } from "./pieces.js";
import { Renamer } from "./rename.js";
import { ScrollMemory } from "./scrolling.js";

const TYPING_MS = 200;
const LISTS = new Map([
  ["themes", themePanel],
  ["ended", endedPanel],
  ["outliers", outlierPanel],
  ["events", eventPanel],
  ["corrections", correctionPanel],
]);
const SEARCHED_APART = ["themes", "ended", "outliers"]; // from any other panel, a search is one of the clusters

function panelWithin({ point, cluster, theme, list }) {
  if (point) return pointDetails;
  if (cluster !== undefined) return clusterDetails;
  return theme !== undefined ? themeDetails : (LISTS.get(list) ?? clusterPanel);
}

export class Panel {
  about = null;
  feed = new Feed(
    () => this.#load(),
    (content) => this.#show(content),
  );
  #renamer = new Renamer(() => void this.feed.refresh());
  #scrolling = new ScrollMemory();
  #corrector = new Corrector(() => void this.feed.refresh());
  #typing;
  #subject; // the cluster or theme that is shown

  constructor() {
    byId("search").oninput = () => {
      clearTimeout(this.#typing);
      const { search, sort, list, cluster } = address();
      const wanted = { list: SEARCHED_APART.includes(list) && list, search: byId("search").value, sort };
      // One search is one step of the history, however it is typed.
      const step = search && cluster === undefined ? "replace" : "assign";
      this.#typing = setTimeout(() => location[step](link(wanted)), TYPING_MS);
    };
  }

  /** Drop all that is of the app or the group before. */
  forget() {
    clearTimeout(this.#typing);
    fill(byId("panel-head"));
    fill(byId("panel"));
    this.#renamer.forget();
    this.#corrector.forget();
    this.#scrolling.forget();
  }

  /** Follow the address. */
  open() {
    const at = address();
    const { search = "", list = "clusters", point } = at;
    if (document.activeElement !== byId("search") || !search) byId("search").value = search;
    for (const tab of document.querySelectorAll("nav a")) {
      tab.href = link({ list: tab.dataset.list });
      tab.ariaCurrent = String(!subject(at) && !point && tab.dataset.list === list);
    }
    this.#renamer.expect(subject(at));
    this.#scrolling.leave();
    this.feed.refresh();
  }

  async #load() {
    const at = address();
    const panel = isChoosing(this.about) ? groupPanel : panelWithin(at);
    try {
      return { at, ...(await panel(at, this.about)) };
    } catch (error) {
      if (![400, 413].includes(error.status)) throw error;
      return { at, body: note("This address leads nowhere: ", text(error.message)) };
    }
  }

  #show({ at, head, body, record }) {
    fill(byId("panel-head"), head);
    fill(byId("panel"), body);
    this.#renamer.show(subject(at), record);
    // Turning one section's page, or changing its chart, leaves the reader there.
    const stays = this.#subject && this.#subject === subject(at);
    this.#subject = subject(at);
    this.#scrolling.arrive(stays ? byId("panel").scrollTop : at.after ? byId("members")?.offsetTop : 0);
  }
}
