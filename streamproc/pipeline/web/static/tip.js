// What is under the pointer. It is worked out again for each frame, so it never outlasts a point or its label.
import { byId, element, fill, text } from "./dom.js";
import { findPoint } from "./lists.js";
import { clusterLink, keptFields } from "./pieces.js";

const RESTING_MS = 120; // before a point's kept fields are fetched

export class Tip {
  #pointer = null;
  #kept = {};
  #fetching;

  constructor(frame, pick) {
    Object.assign(this, { frame, pick });
    frame.addEventListener("pointermove", (event) =>
      this.#move(event.pointerType === "touch" ? null : d3.pointer(event)),
    );
    frame.addEventListener("pointerleave", () => this.#move(null));
  }

  update() {
    const picked = this.#show();
    clearTimeout(this.#fetching);
    if (picked?.id === undefined) return;
    this.#fetching = setTimeout(async () => {
      this.#kept = { id: picked.id, fields: (await findPoint(picked.id).catch(() => null))?.fields };
      this.#show();
    }, RESTING_MS);
  }

  #move(pointer) {
    this.#pointer = pointer;
    this.update();
  }

  #show() {
    const [tip, picked] = [byId("tip"), this.#pointer && this.pick(this.#pointer)];
    tip.hidden = !picked;
    if (!picked) return null;
    const {
      id,
      cluster,
      title,
      pixel: [x, y],
    } = picked;
    const label = element("span.id", {}, id !== undefined && [text(id), " · "], clusterLink(cluster, title?.name));
    fill(tip, id === this.#kept.id && keptFields(this.#kept.fields), label);
    tip.style.left = `${Math.max(0, Math.min(x - tip.offsetWidth / 2, this.frame.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${y > tip.offsetHeight + 12 ? y - tip.offsetHeight - 12 : y + 12}px`;
    return picked;
  }
}
