// The side panel: whichever list or details the address names, with the search box and renaming.
import { address, link } from "./address.js";
import { Feed, request } from "./api.js";
import { clusterDetails, pointDetails } from "./details.js";
import { byId, fill } from "./dom.js";
import { clusterPanel, eventPanel, outlierPanel } from "./lists.js";
import { note } from "./pieces.js";

const TYPING_MS = 200;

export class Panel {
  about = null;
  feed = new Feed(
    () => this.#load(),
    (content) => this.#show(content),
  );
  #shown = null; // the address of what is shown
  #storedName = null;
  #typing;

  constructor() {
    byId("search").oninput = () => {
      clearTimeout(this.#typing);
      const { search, sort } = address(); // one search is one step of the history, however it is typed
      this.#typing = setTimeout(
        () => location[search ? "replace" : "assign"](link({ search: byId("search").value, sort })),
        TYPING_MS,
      );
    };
    byId("rename").onsubmit = (event) => {
      event.preventDefault();
      this.#rename();
    };
  }

  /** Follow the address. */
  open() {
    const { search = "", list = "clusters", cluster, point } = address();
    if (document.activeElement !== byId("search") || !search) byId("search").value = search;
    for (const tab of document.querySelectorAll("nav a")) {
      tab.ariaCurrent = String(cluster === undefined && !point && tab.hash === link({ list }));
    }
    byId("rename").hidden ||= cluster !== this.#shown?.cluster;
    this.feed.refresh();
  }

  async #load() {
    const at = address();
    const lists = new Map([
      ["outliers", outlierPanel],
      ["events", eventPanel],
    ]);
    const panel = at.point
      ? pointDetails
      : at.cluster !== undefined
        ? clusterDetails
        : (lists.get(at.list) ?? clusterPanel);
    try {
      return { at, ...(await panel(at, this.about)) };
    } catch (error) {
      if (error.status === 400) return { at, body: note(`This address leads nowhere: ${error.message}`) };
      throw error;
    }
  }

  #show({ at, head, body, record }) {
    const before = this.#shown;
    this.#shown = at;
    fill(byId("panel-head"), head);
    fill(byId("panel"), body);
    if (link(at) !== link(before ?? {})) byId("panel").scrollTop = at.after ? byId("members")?.offsetTop : 0;
    byId("rename").hidden = !record;
    const opened = at.cluster !== before?.cluster;
    if (opened) byId("renamed").value = "";
    // What somebody is typing stays.
    if (opened || byId("name").value === this.#storedName) byId("name").value = record?.name ?? "";
    this.#storedName = record?.name ?? "";
  }

  async #rename() {
    const [body, headers] = [JSON.stringify({ name: byId("name").value }), { "Content-Type": "application/json" }];
    byId("renamed").value = "Saving…";
    try {
      await request(`clusters/${this.#shown.cluster}`, {}, { method: "PUT", headers, body });
      byId("renamed").value = "Saved.";
    } catch (error) {
      byId("renamed").value = `Not saved: ${error.message}`;
    }
    this.feed.refresh();
  }
}
