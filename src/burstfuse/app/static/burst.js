// The current burst's frames, controls and findings, and the edits that are sent for it.

import { burstPath, get, post } from "./api.js";
import { toast } from "./messages.js";
import { openNumber } from "./route.js";
import { changed, onChange, refresh, select, state } from "./state.js";

/** Sends "edit" with the kind of change as its detail: "look" or "merge". */
export const edits = new EventTarget();

export const burst = {
  path: null,
  about: null,  // The frames and controls.
  findings: null,  // What merging found out, once it has.
};

let queue = Promise.resolve(), waiting = null, unanswered = 0, known = null;

/** Requests go one at a time, so that answers cannot overtake each other. */
function send(path, request, kind) {
  unanswered++;
  return queue = queue.then(async () => {
    let about;
    try {
      about = await request();
    } catch (error) {
      toast(error.message);
      about = await get(path).catch(() => null);  // The controls go back to what they were.
    }
    const isLast = --unanswered == 0;
    if (path != burst.path) return;
    const isReframed = burst.about && JSON.stringify(about?.frames) != JSON.stringify(burst.about.frames);
    if (isReframed) burst.findings = null;
    if (isLast || isReframed) burst.about = about;
    if (kind || isReframed) edits.dispatchEvent(new CustomEvent("edit", { detail: isReframed ? "merge" : kind }));
    changed();
  });
}

/** Changes that pile up while one is under way are sent together. */
export function adjust(changes, kind) {
  if (waiting?.path == burst.path && waiting.kind == kind) return Object.assign(waiting.changes, changes);
  const batch = waiting = { path: burst.path, changes: { ...changes }, kind };
  send(batch.path, () => {
    if (waiting == batch) waiting = null;
    return post(`${batch.path}/settings`, { changes: batch.changes });
  }, kind);
}

/** `action` is "reference", "leave-out" or "split". */
export async function rearrange(action, body) {
  const { path } = burst;
  await send(path, async () => await post(`${path}/${action}`, body) ?? get(path));
  await refresh();
}

/** Resolves once the server has every edit so far. */
export const saved = () => queue;

onChange(() => {
  const open = openNumber();
  if (open != null && (state.selected.length > 1 || state.selected[0] != open)) return select([open]);
  const number = state.selected.at(-1), path = state.library && number != null ? burstPath(state.library, number) : null;
  const tile = state.library?.bursts.find(it => it.number == number);
  const summary = JSON.stringify([path, tile?.frames, tile?.left_out]);
  if (summary == known) return;
  known = summary;
  if (path != burst.path) Object.assign(burst, { path, about: null, findings: null });
  if (path) send(path, () => get(path).catch(() => null));
});
