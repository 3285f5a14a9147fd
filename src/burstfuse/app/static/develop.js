// The screen of an open burst: its toolbar and keys, and the link between its edits and its picture.

import { get, thumbnailAddress } from "./api.js";
import { burst, edits } from "./burst.js";
import { byId, setText } from "./dom.js";
import { shortcuts } from "./keys.js";
import { closeBurst, openBurst, openNumber } from "./route.js";
import { arrivals, layers, magnify, showBurst, showMode, showScale, toggleZoom, viewer, zoomStep } from "./stage.js";
import { changed, currentBurst, onChange, refresh, state } from "./state.js";

const PAN_PX = 120;
const modes = [...byId("modes").querySelectorAll("input")];
let shown = null, asking = null;

const neighbour = step => state.library.bursts[state.library.bursts.indexOf(currentBurst()) + step];
const go = step => neighbour(step) && openBurst(neighbour(step).number);

function setMode(mode) {
  for (const input of modes) input.checked = input.value == mode;
  sessionStorage.mode = mode;
  showMode(mode);
}

const toggleMode = mode => setMode(sessionStorage.mode == mode ? "merged" : mode);

function arrow({ key }) {
  const [x, y] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (viewer.zoom > 1) viewer.panBy(-PAN_PX * x, -PAN_PX * y);
  else if (x) go(x);
}

function showTitle() {
  const { bursts } = state.library, tile = currentBurst();
  const facts = [`${bursts.indexOf(tile) + 1} of ${bursts.length}`, burst.findings?.camera].filter(Boolean).join(" · ");
  setText(byId("burst-name"), tile.name);
  setText(byId("burst-facts"), ` · ${facts}`);
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
}

onChange(() => {
  const path = openNumber() == null ? null : burst.path;
  byId("develop").hidden = !path;
  if (path != shown) {
    const was = shown;
    asking?.abort();
    showBurst(shown = path, path && thumbnailAddress(state.library, currentBurst().cover));
    if (path && !was) byId("compare").focus();
    if (!path) refresh();  // The tiles show what has been adjusted.
  }
  if (!path) return;
  showTitle();
  showScale(burst.about?.scale ?? 1);
});

edits.addEventListener("edit", event => {
  if (event.detail == "merge") asking?.abort();
  layers.edited(event.detail);
});
arrivals.addEventListener("merged", async () => {
  const { signal } = asking = new AbortController();
  const findings = await get(`${shown}/findings`, signal).catch(() => null);  // The picture shows any error.
  if (signal.aborted) return;
  burst.findings = findings;
  changed();
});

for (const input of modes) input.onchange = () => setMode(input.value);
setMode(sessionStorage.mode ?? "compare");
byId("back").onclick = closeBurst;
byId("previous").onclick = () => go(-1);
byId("next").onclick = () => go(1);
byId("zoom-fit").onclick = () => magnify(0);
byId("zoom-full").onclick = () => magnify(1);
byId("zoom-out").onclick = () => zoomStep(-1);
byId("zoom-in").onclick = () => zoomStep(1);
shortcuts("In a burst", () => Boolean(shown), [
  [["Escape", "g"], "Back to all bursts", closeBurst],
  [["PageUp", "PageDown"], "Previous, next burst", event => go(event.key == "PageUp" ? -1 : 1)],
  [["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"], "Pan, or change burst", arrow],
  [["z"], "100%, and back", () => toggleZoom()],
  [["+", "=", "-"], "Zoom in or out", event => zoomStep(event.key == "-" ? -1 : 1)],
  [["0"], "Fit", () => magnify(0)],
  [["b"], "Before and after", () => toggleMode("compare")],
  [["m"], "What moved", () => toggleMode("moved")],
]);
