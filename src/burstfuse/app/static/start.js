// Opening a folder, and what is shown until there are bursts.

import { post } from "./api.js";
import { chooseFolder } from "./chooser.js";
import { byId, counted, make, setText } from "./dom.js";
import { onChange, refresh, state } from "./state.js";

export async function openFolder(path, how = {}) {
  await post("open", { path, ...how });
  location.hash = "";
  await refresh();
}

export async function chooseAndOpen() {
  const path = await chooseFolder("Open a card or folder", state.status?.scan?.folder);
  if (path) await openFolder(path);
}

/** Returns a title, a text and the actions. */
function situation(scan) {
  const another = ["Choose another folder…", chooseAndOpen];
  if (!scan) {
    return [
      "One clean picture from every burst",
      "Open a memory card or a folder of RAW files or JPEGs. " +
        "burstfuse finds the bursts and brackets in it, and never changes your files.",
      [["Choose a card or folder…", chooseAndOpen]],
    ];
  }
  if (scan.running) return ["Looking for bursts", scan.folder, []];
  if (scan.error) return ["This folder cannot be opened", scan.error, [another]];
  if (scan.loose < 2) {
    return ["No bursts here", "There are no RAW files and no bursts of pictures in this folder or below it.", [another]];
  }
  return [
    "No bursts here",
    `This folder has ${counted(scan.loose, "picture")}, but nothing in them says that they were taken together.`,
    [["Take them as one burst", () => openFolder(scan.folder, { regroup: true, as_one: true })], another],
  ];
}

onChange(() => {
  if (!state.status) return;
  const { scan } = state.status, [title, text, actions] = situation(scan), row = byId("empty-actions");
  setText(byId("folder-path"), scan?.folder ?? "");
  byId("empty").hidden = Boolean(state.library?.bursts.length);
  setText(byId("empty-title"), title);
  setText(byId("empty-text"), text);
  Object.assign(byId("empty-progress"), { hidden: !scan?.running, value: scan?.share ?? 0 });
  if (row.textContent != actions.map(([label]) => label).join("")) {
    row.replaceChildren(...actions.map(([label], index) => make("button", { className: index ? "" : "primary" }, label)));
  }
  actions.forEach(([, action], index) => { row.children[index].onclick = action; });
});
