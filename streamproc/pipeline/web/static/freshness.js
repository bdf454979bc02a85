// "live" must be earned: every part of the page is young, every shard answers, and the input is not backed up.
import { session } from "./api.js";
import { byId } from "./dom.js";
import { counted, duration } from "./format.js";

const FRESH_MS = 4000; // with the workers' sharing of answers and the page's tick, under 5 s

const age = (moment) => Math.abs(Date.now() - moment); // the clock may be set back

export class Freshness {
  #ends = []; // of the input, and when they were seen
  #caughtUpAt = null; // all that had been sent by then has its label
  #overview = null;
  missingShards = 0; // from the plot

  constructor(feeds) {
    this.feeds = feeds;
  }

  forget() {
    [this.#ends, this.#caughtUpAt, this.#overview, this.missingShards] = [[], null, null, 0];
  }

  note(overview, askedAt) {
    const { done, end } = overview.input ?? { done: 0, end: 0 };
    this.#overview = overview;
    this.#ends = [...this.#ends.filter((seen) => age(seen.at) < 2 * FRESH_MS && seen.end <= end), { end, at: askedAt }];
    this.#caughtUpAt = this.#ends.findLast((seen) => seen.end <= done)?.at ?? null;
  }

  show() {
    const locked = this.feeds.some((feed) => feed.failure?.status === 401);
    const [state, status, warning] = locked
      ? ["locked", session.token ? "wrong token" : "needs a token"]
      : this.#verdict();
    document.body.dataset.state = state;
    if (state !== "connecting") byId("login").hidden = !locked;
    for (const [id, words] of [
      ["status", status],
      ["warning", warning ?? ""],
    ]) {
      if (byId(id).textContent !== words) byId(id).textContent = words;
    }
    byId("warning").hidden = !warning;
    if (state === "old") byId("rate").textContent = byId("lag").textContent = byId("model-age").textContent = "–";
  }

  #verdict() {
    const unfit = this.feeds.filter((feed) => feed.askedAt === null || age(feed.askedAt) > FRESH_MS);
    const failure = unfit.find((feed) => feed.failure)?.failure.message;
    const old = unfit.filter((feed) => feed.askedAt !== null).map((feed) => age(feed.askedAt));
    const trouble =
      this.#overview?.trouble ?? (this.missingShards ? `${counted(this.missingShards, "shard")} did not answer` : null);
    if (old.length) {
      const cause = failure ?? "the worker has not answered";
      return ["old", "not live", `Not live: ${cause}. What you see is ${duration(Math.max(...old) / 1000)} old.`];
    }
    if (failure ?? trouble) return ["held", "not live", `Not live: ${failure ?? trouble}.`];
    if (unfit.length || !this.#overview) return ["connecting", "connecting"];
    if (this.#caughtUpAt === null || age(this.#caughtUpAt) > FRESH_MS) return ["behind", "catching up"];
    return ["live", "live"];
  }
}
