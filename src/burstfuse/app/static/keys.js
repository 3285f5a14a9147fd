// Keyboard shortcuts, and the dialog that lists them.

import { byId, make } from "./dom.js";

const SPELT = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc", " ": "Space" };
const OF_A_CONTROL = /^(Arrow|Page|Home|End|Enter$| $)/;
const groups = [];

/** Each shortcut is [keys, what it does, action]. The action is given the key's event. */
export function shortcuts(title, isActive, list) {
  groups.push({ isActive, list });
  const spelt = key => make("kbd", {}, SPELT[key] ?? (key.length == 1 ? key.toUpperCase() : key.replace("Page", "Page ")));
  const lines = list.map(([keys, what]) => make("p", {}, what, make("span", {}, ...keys.map(spelt))));
  byId("keys-list").append(make("section", {}, make("h3", {}, title), ...lines));
}

/** A control keeps the keys that work it. */
function isTaken({ target, key }) {
  if (target.matches("input[type=text], input[type=number]")) return true;
  return target.matches("input") ? OF_A_CONTROL.test(key) : target.matches("button") && ["Enter", " "].includes(key);
}

addEventListener("keydown", event => {
  if (event.altKey || document.querySelector("dialog[open]") || isTaken(event)) return;
  const key = event.key.length == 1 ? event.key.toLowerCase() : event.key;
  const pressed = (event.ctrlKey || event.metaKey) && !key.startsWith("Arrow") ? "Ctrl+" + key.toUpperCase() : key;
  const found = groups.filter(it => it.isActive()).flatMap(it => it.list).find(([keys]) => keys.includes(pressed));
  if (found) {
    event.preventDefault();
    found[2](event);
  }
});
