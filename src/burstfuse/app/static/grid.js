// The grid of bursts: selecting, opening and joining them.

import { libraryPath, post, thumbnailAddress } from "./api.js";
import { byId, counted, make, setText, thumbnail } from "./dom.js";
import { shortcuts } from "./keys.js";
import { openBurst, openNumber } from "./route.js";
import { openFolder } from "./start.js";
import { currentBurst, onChange, refresh, select, state } from "./state.js";
import { within } from "./viewer.js";

const grid = byId("grid"), counting = byId("library-frames");
const EXPORTED = { written: ["Exported", ""], failed: ["Export failed", "error"] };
let tiles = new Map(), drawn = {}, anchor = null;  // `anchor` is where a selection with Shift starts.

const numbers = () => state.library.bursts.map(it => it.number);

function tile(burst, outcome) {
  const badges = [
    [counted(burst.frames, "frame") + (burst.stops >= 0.5 ? ` · ${burst.stops} EV` : ""), ""],
    burst.adjusted && !EXPORTED[outcome] && ["Adjusted", "warning"],
    EXPORTED[outcome],
  ].filter(Boolean).map(([text, kind]) => make("span", { className: `badge ${kind}` }, text));
  const facts = [burst.left_out && `${burst.left_out} left out`, burst.time, burst.folder].filter(Boolean).join(" · ");
  return make(
    "div",
    {
      className: "tile",
      role: "option",
      title: [burst.folder, burst.name].filter(Boolean).join("/"),
      onclick: event => pick(burst.number, event),
      ondblclick: () => openBurst(burst.number),
    },
    burst.problem
      ? make("div", { className: "thumbnail" }, make("p", { className: "problem error" }, burst.problem))
      : thumbnail(thumbnailAddress(state.library, burst.cover)),
    make("p", { className: "cut" }, burst.name),
    make("p", { className: "dim small cut" }, facts),
    make("div", { className: "badges" }, ...badges),
  );
}

/** Tiles that have not changed are kept, with their pictures. */
function drawTiles(outcomes) {
  const before = tiles;
  tiles = new Map(state.library.bursts.map(burst => {
    const outcome = outcomes.get(burst.number), key = JSON.stringify([state.library.token, burst, outcome]);
    const old = before.get(burst.number);
    return [burst.number, old?.key == key ? old : { key, element: tile(burst, outcome) }];
  }));
  for (const [number, old] of before) if (tiles.get(number) != old) old.element.remove();
  let next = grid.firstChild;
  for (const { element } of tiles.values()) {
    if (element == next) next = next.nextSibling;
    else grid.insertBefore(element, next);
  }
}

function drawSelection() {
  const selected = new Set(state.selected), current = state.selected.at(-1);
  for (const [number, { element }] of tiles) {
    element.ariaSelected = selected.has(number);
    element.tabIndex = number == current ? 0 : -1;
  }
}

function pick(number, event) {
  if (event.shiftKey && tiles.has(anchor ??= state.selected.at(-1))) {
    const all = numbers(), [from, to] = [all.indexOf(anchor), all.indexOf(number)];
    return select(from <= to ? all.slice(from, to + 1) : all.slice(to, from + 1).reverse());
  }
  const others = event.ctrlKey || event.metaKey ? state.selected.filter(it => it != number) : [];
  anchor = null;
  select(others.length && others.length < state.selected.length ? others : [...others, number]);
}

function move(event) {
  const all = numbers(), columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  pick(all[within(all.indexOf(state.selected.at(-1)) + step, 0, all.length - 1)], { shiftKey: event.shiftKey });
  focusCurrent();
}

const focusCurrent = () => tiles.get(state.selected.at(-1))?.element.focus();
const openCurrent = () => openBurst(currentBurst().number);

async function join() {
  const number = await post(`${libraryPath(state.library)}/join`, { bursts: state.selected });
  await refresh();
  select([number]);
  focusCurrent();
}

onChange(() => {
  const { library, selected, status } = state, wasHidden = byId("library").hidden;
  byId("library").hidden = !library?.bursts.length || openNumber() != null;
  if (byId("library").hidden) return;
  const job = status.export?.token == library.token ? status.export.outcomes.map(it => [it.burst, it.state]) : [];
  const hadFocus = grid.contains(document.activeElement), isNew = drawn.library != library || drawn.job != job.join();
  if (isNew) drawTiles(new Map(job));
  if (isNew || drawn.selected != selected) drawSelection();
  if (wasHidden || (hadFocus && !grid.contains(document.activeElement))) focusCurrent();
  if (drawn.library != library) counting.value = library.frames ?? "";
  drawn = { library, selected, job: job.join() };
  setText(byId("library-count"), [
    counted(library.bursts.length, "burst"),
    selected.length > 1 && `${selected.length} selected`,
    status.scan.running && `comparing scenes, ${Math.round(100 * status.scan.share)}%`,
    status.scan.error,
  ].filter(Boolean).join(" · "));
  byId("join").disabled = selected.length < 2 || status.scan.running;
});

byId("join").onclick = join;
byId("open-burst").onclick = openCurrent;
counting.onchange = () => {
  const frames = counting.value ? counting.valueAsNumber : null;
  if (counting.reportValidity()) openFolder(state.status.scan.folder, { regroup: true, frames });
};
shortcuts("Among the bursts", () => !byId("library").hidden, [
  [["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"], "Select; with Shift, several", move],
  [["Ctrl+A"], "Select all", () => select(numbers())],
  [["Enter"], "Open the burst", openCurrent],
  [["j"], "Join the selected bursts", join],
]);
