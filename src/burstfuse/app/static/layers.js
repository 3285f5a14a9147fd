// Fetches the pictures that the stage needs, one at a time and the most wanted first.

import { picture } from "./api.js";

const VIEW_RESTS_MS = 90, LOOK_RESTS_MS = 500;
const MOST_STRETCH = 1.15;  // An overview may be enlarged by this before a finer picture is merged.
const SLACK = 1e-6;

const holds = (outer, inner) => outer.every((edge, side) => (side < 2 ? inner[side] - edge : edge - inner[side]) > -SLACK);

export class Layers {
  /** By name: "after", "before" and "moved" for the whole picture; "after-detail" and "before-detail" for a part. */
  pictures = new Map();
  error = null;
  #path = null;
  #onUpdate;
  #mode = "merged";
  #detail = null;  // The { view, reduction } of the part that is wanted, if the overview is too coarse.
  #edits = { look: 0, merge: 0 };  // Counts of them. Every edit counts as one of the look.
  #rested = { view: true, look: true };
  #timers = {};
  #request = null;

  /** `onUpdate` is called whenever anything here has changed, with the name of any picture that has arrived. */
  constructor(onUpdate) {
    this.#onUpdate = onUpdate;
  }

  get isBusy() {
    return !this.error && Boolean(this.#next(true));
  }

  open(path) {
    for (const name of this.pictures.keys()) this.#drop(name);
    this.#path = path;
    this.#detail = null;
    this.edited("merge");
  }

  edited(kind) {
    this.#edits.look++;
    if (kind == "merge") this.#edits.merge++;
    this.error = null;
    this.#rest("look", LOOK_RESTS_MS);
    // While a slider is dragged, the picture that is under way is still worth showing.
    if (kind == "merge" || this.#request?.name != this.#next()?.name) this.#request?.abort();
    this.#fetch();
  }

  showMode(mode) {
    this.#mode = mode;
    this.#fetch();
  }

  /** `zoom` is the screen's pixels for each of the sensor's, and `scale` the result's. */
  lookAt(view, zoom, scale) {
    const whole = this.pictures.get("after"), old = this.#detail;
    if (!whole) return;
    const reduction = Math.floor(1 / zoom + SLACK) || 1 / scale;
    const isCoarse = reduction <= 1 || zoom * whole.size[0] > MOST_STRETCH * whole.bitmap.width;
    if (isCoarse ? old && holds(old.view, view) && old.reduction <= reduction : !old) return;
    this.#detail = isCoarse ? { view, reduction } : null;
    if (!isCoarse) ["after-detail", "before-detail"].forEach(name => this.#drop(name));
    if (this.#request?.name.endsWith("-detail")) this.#request.abort();
    this.#rest("view", VIEW_RESTS_MS);
    this.#fetch();
  }

  #rest(what, delay) {
    this.#rested[what] = false;
    clearTimeout(this.#timers[what]);
    this.#timers[what] = setTimeout(() => {
      this.#rested[what] = true;
      this.#fetch();
    }, delay);
  }

  #drop(name) {
    this.pictures.get(name)?.bitmap.close();
    this.pictures.delete(name);
  }

  /** Returns what to ask for now or, if `ever`, once the user has paused. */
  #next(ever = false) {
    if (!this.#path) return null;
    const sides = this.#mode == "compare" ? ["after", "before"] : ["after"];
    const wanted = sides.flatMap(side => [
      this.#detail && { name: `${side}-detail`, before: side == "before", part: this.#detail },
      { name: side, before: side == "before" },
    ]).filter(Boolean);
    const isFresh = (held, part) => held?.look == this.#edits.look && held.part == part;
    const stale = wanted.find(it => !isFresh(this.pictures.get(it.name), it.part));
    if (stale) return ever || !stale.part || this.#rested.view ? { ...stale, quick: true } : null;
    if (this.#mode == "moved" && this.pictures.get("moved")?.merge != this.#edits.merge) return { name: "moved" };
    return (ever || this.#rested.look) && wanted.find(it => this.pictures.get(it.name).provisional);
  }

  async #fetch() {
    const next = !this.#request && !this.error && this.#next();
    if (!next) return this.#onUpdate();
    const { name, part, before, quick } = next, edits = { ...this.#edits };
    const { signal } = this.#request = Object.assign(new AbortController(), { name });
    let arrived;
    this.#onUpdate();
    try {
      const path = `${this.#path}/${name == "moved" ? "movement" : "picture"}`;
      const found = await picture(path, { ...part, before, quick }, signal);
      signal.throwIfAborted();
      this.#drop(name);
      this.pictures.set(arrived = name, { ...found, ...edits, part });
    } catch (error) {
      if (!signal.aborted && edits.look == this.#edits.look) this.error = error.message;
    }
    this.#onUpdate(arrived);
    this.#request = null;
    this.#fetch();
  }
}
