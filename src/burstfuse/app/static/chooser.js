// The dialog in which a folder is chosen.

import { get, post } from "./api.js";
import { byId, counted, make } from "./dom.js";

const dialog = byId("chooser"), path = byId("chooser-path"), note = byId("chooser-note");
let visits = 0;

/** Resolves to a path, or to null. The first of `starts` that exists is shown first. */
export async function chooseFolder(title, ...starts) {
  const places = await get("places");
  byId("chooser-title").textContent = title;
  byId("chooser-places").replaceChildren(...places.map(it => entry(it.is_card ? `${it.name} (card)` : it.name, it.path)));
  for (const start of [...starts, places.find(it => it.is_card)?.path, "~"].filter(Boolean)) if (await visit(start)) break;
  dialog.returnValue = "";
  dialog.showModal();
  path.select();
  return new Promise(resolve => { dialog.onclose = () => resolve(dialog.returnValue ? path.value : null); });
}

function entry(name, folder) {
  const onclick = async () => {
    await visit(folder);
    (byId("chooser-folders").querySelector("button") ?? byId("chooser-take")).focus();
  };
  return make("li", {}, make("button", { className: "cut", title: folder, onclick }, name));
}

/** Show a folder, and tell whether that was possible. */
async function visit(folder) {
  const number = ++visits;
  try {
    const found = await post("folder", { path: folder });
    if (number != visits) return false;
    const rest = found.unlisted ? `${counted(found.unlisted, "more folder")}; type the path of one` : "No folders in here";
    const last = found.unlisted || !found.folders.length ? [make("li", { className: "dim" }, rest)] : [];
    byId("chooser-folders").replaceChildren(...found.folders.map(it => entry(it.name, it.path)), ...last);
    Object.assign(byId("chooser-up"), { disabled: !found.parent, onclick: () => visit(found.parent) });
    const textContent = found.frames ? `${counted(found.frames, "picture")} here` : "";
    Object.assign(note, { className: "dim grow", textContent });
    path.value = found.path;
    return true;
  } catch (error) {
    Object.assign(note, { className: "error grow", textContent: error.message });
    return false;
  }
}

dialog.querySelector("form").onsubmit = event => {
  event.preventDefault();
  visit(path.value);
};
byId("chooser-take").onclick = async () => {
  if (await visit(path.value)) dialog.close("chosen");
};
