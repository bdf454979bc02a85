import { address } from "./address.js";

const TIMEOUT_MS = 10_000;
const REFRESH_MS = 1000;
const RETRY_MS = 400;
const MAX_TOKEN_BYTES = 16_384; // no worker has a longer one
const MOST_NAMES = 1000; // so that the address is not too long
const WRITE_TIMEOUT_MS = 30_000; // a write waits for the merge's round

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const session = { token: sessionStorage.getItem("token") ?? "" };

export class Refusal extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** The answer's JSON, for the open group. Parameters that are null or undefined are left out. Throws Refusal. */
export async function request(path, parameters = {}, options = {}) {
  const asked = { group: address().group || null, ...parameters };
  const query = new URLSearchParams(Object.entries(asked).filter(([, value]) => (value ?? null) !== null));
  const headers = { ...options.headers, ...(session.token && { Authorization: `Bearer ${asHeader(session.token)}` }) };
  if (asHeader(session.token).length > MAX_TOKEN_BYTES) throw new Refusal(401, "the token is too long");
  let response, body;
  try {
    response = await fetch(query.size ? `${path}?${query}` : path, {
      signal: AbortSignal.timeout(TIMEOUT_MS),
      ...options,
      headers,
    });
    body = await response.text();
  } catch {
    throw new Refusal(0, "the worker does not answer");
  }
  const answer = parse(body);
  if (response.ok && answer !== undefined) return answer;
  const status = `${response.status} ${response.statusText}`.trim();
  throw new Refusal(response.status, answer?.error ?? `the answer is not the worker's data, but "${status}"`);
}

/** Undefined for what is no JSON, such as a proxy's error page. */
function parse(body) {
  try {
    return JSON.parse(body, keepLongIntegers);
  } catch {
    return undefined;
  }
}

/** As `request`, but null for what does not exist. */
export const find = (...asked) =>
  request(...asked).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const findPoint = (id) => request("view/point", { id });

/** What these clusters are called, by id, as far as they are live or remembered. */
export async function findNames(clusters) {
  const ids = [...new Set(clusters)].filter((cluster) => cluster >= 0).slice(0, MOST_NAMES);
  return ids.length ? request("view/names", { clusters: ids.join() }) : {};
}

/** A write. Throws Refusal. */
export function send(method, path, body) {
  const [headers, signal] = [{ "Content-Type": "application/json" }, AbortSignal.timeout(WRITE_TIMEOUT_MS)];
  return request(path, { group: null }, { method, headers, signal, body: JSON.stringify(body) });
}

// A header holds bytes, and the worker compares them with its token's UTF-8.
const asHeader = (token) =>
  Array.from(new TextEncoder().encode(token.replace(/[\0-\x1f\x7f]/g, "\ufffd")), (byte) =>
    String.fromCharCode(byte),
  ).join("");

// A kept 64-bit id would be rounded to another.
const keepLongIntegers = (_, value, context) =>
  Math.abs(typeof value === "number" && value) > 2 ** 53 && /^-?\d+$/.test(context?.source)
    ? JSON.rawJSON(context.source)
    : value;

/** Loads and shows one part of the page again and again, and knows how old that part is. */
export class Feed {
  askedAt = null; // when what is shown was asked for
  failure = null;
  #turn = 0;
  #timer;

  constructor(load, show) {
    Object.assign(this, { load, show });
  }

  /** Start again now. The answer to an earlier request is dropped. */
  async refresh() {
    clearTimeout(this.#timer);
    const [turn, askedAt] = [++this.#turn, Date.now()];
    if (document.hidden) return; // a hidden tab costs the workers nothing
    try {
      const answer = await this.load();
      if (turn !== this.#turn) return;
      this.show(answer, askedAt);
      Object.assign(this, { askedAt, failure: null });
    } catch (error) {
      if (turn !== this.#turn) return;
      this.failure = error;
      if (!(error instanceof Refusal)) reportError(error);
    }
    const pause =
      this.failure && this.failure.status !== 401 ? RETRY_MS : Math.min(REFRESH_MS, REFRESH_MS + askedAt - Date.now());
    this.#timer = setTimeout(() => this.refresh(), pause);
  }
}
