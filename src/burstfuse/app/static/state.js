// The page's copy of what the server knows, which it keeps up to date by asking.

import { Unreachable, get, libraryPath } from "./api.js";

const BUSY_MS = 120, IDLE_MS = 2000;
const listeners = [];
let latest = Promise.resolve(), timer;

export const state = {
  status: null,
  library: null,
  isGone: false,
  isDeveloping: false,
  selected: [],  // The bursts' numbers. The last one is the current burst.
};

export const onChange = listener => listeners.push(listener);
export const changed = () => listeners.forEach(listener => listener());
export const currentBurst = () => state.library?.bursts.find(it => it.number == state.selected.at(-1));

export function select(numbers) {
  state.selected = numbers;
  changed();
}

/** Ask now, after any question that is under way, so that an old answer never replaces a newer one. */
export function refresh() {
  return latest = latest.then(ask);
}

/** Ask in a moment, for work that has just begun. */
export function refreshSoon(delay = BUSY_MS) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

async function ask() {
  try {
    const status = await get("status"), { token, revision } = status.scan ?? {};
    if (!token) state.library = null;
    else if (token != state.library?.token || revision != state.library.revision) take(await get(libraryPath({ token })));
    Object.assign(state, { status, isGone: false });
  } catch (error) {
    state.isGone = error instanceof Unreachable;  // Any other means that the folder has changed in between.
  }
  const { scan, export: job } = state.status ?? {};
  refreshSoon(!state.isGone && (scan?.running || job?.running || state.isDeveloping) ? BUSY_MS : IDLE_MS);
  queueMicrotask(changed);
}

function take(library) {
  const numbers = new Set(library.bursts.map(it => it.number));
  const kept = library.token == state.library?.token ? state.selected.filter(it => numbers.has(it)) : [];
  state.library = library;
  state.selected = kept.length ? kept : [...numbers].slice(0, 1);
}
