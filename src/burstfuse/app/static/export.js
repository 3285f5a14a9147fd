// The dialog that sets up an export and starts it.

import { libraryPath, post } from "./api.js";
import { saved } from "./burst.js";
import { chooseFolder } from "./chooser.js";
import { Controls } from "./controls.js";
import { byId, counted } from "./dom.js";
import { ask } from "./messages.js";
import { openNumber } from "./route.js";
import { refresh, state } from "./state.js";

const FORMATS = { jpg: "JPEG", dng: "DNG", tif: "TIFF", png: "PNG", exr: "EXR" };
const NAMED_FILES = 5;
const dialog = byId("export"), folder = byId("export-folder"), error = byId("export-error");
const what = new Controls(byId("export-what"), ({ all }) => {
  isAll = all;
  update();
});
const controls = new Controls(byId("export-controls"), ({ format, ...changes }) => update({ format, changes }));
let isAll = false, updated = Promise.resolve();

const selectedInOrder = () => state.library.bursts.map(it => it.number).filter(it => state.selected.includes(it));
const request = () => ({ bursts: isAll ? null : selectedInOrder() });
const plan = () => post(`${libraryPath(state.library)}/plan`, request());
const lastPart = path => path.split(/[\\/]/).at(-1);

export async function showExport() {
  if (!state.library?.bursts.length) return;
  isAll = openNumber() == null && state.selected.length == 1;
  await saved();
  await update();
  dialog.showModal();
}

/** Send a change, then show the controls and the plan as they are now. Resolves to whether all is well. */
function update(change = {}) {
  const own = updated.then(async () => {
    error.textContent = "";
    const fail = failure => { error.textContent = failure.message; };
    try {
      const output = await post("output", change).catch(failure => fail(failure) ?? post("output"));
      if (own == updated) showForm(output);  // Or it would undo, for a moment, what was chosen since.
      showPlan(await plan());
    } catch (failure) {
      fail(failure);
    }
    return !error.textContent;
  });
  return updated = own;
}

function showForm(output) {
  const selected = state.selected.length, total = state.library.bursts.length;
  const choice = (label, sets, chosen) => ({ label, sets, chosen });
  const choices = [
    choice(selected > 1 ? `The ${selected} selected` : "This burst", { all: false }, !isAll),
    choice(`All ${total}`, { all: true }, isAll),
  ];
  what.show(total > 1 ? [{ name: "bursts", label: "Bursts", kind: "choice", choices }] : []);
  const formats = output.formats.map(format => choice(FORMATS[format] ?? format, { format }, format == output.format));
  controls.show([{ name: "format", label: "Format", kind: "choice", choices: formats }, ...output.controls]);
  folder.value = output.folder;
}

function showPlan({ first, count, is_finished: isFinished, unused, commands }) {
  byId("export-name").textContent = `Writes ${first}` + (count > 1 ? ` and ${counted(count - 1, "other file")}.` : "");
  const lost = unused.length ? ` It leaves out your changes to ${unused.join(", ")}.` : "";
  const note = `This format is for further editing, and holds no finished look.${lost}`;
  byId("export-note").textContent = isFinished ? "" : note;
  byId("export-command").textContent = commands.join("\n");
}

/** Resolves to the files that may be replaced, or to null if the user cancels. */
async function filesToReplace({ existing, count }) {
  if (!existing.length) return [];
  const names = existing.slice(0, NAMED_FILES).map(lastPart), more = existing.length - names.length;
  const answer = await ask(
    existing.length == 1 ? "A file of that name exists" : `${existing.length} files of those names exist`,
    [...names, ...more ? [`and ${more} more`] : []].join("\n"),
    existing.length < count ? ["Skip", "Replace"] : ["Replace"],
  );
  return { Replace: existing, Skip: [] }[answer] ?? null;
}

let wasRefused = false;
byId("export-start").onclick = async () => {
  // A value that was typed just now, and refused, is shown before anything is written without it.
  wasRefused = !await updated && !wasRefused;
  if (wasRefused) return;
  try {
    const replace = await filesToReplace(await plan());
    if (!replace) return;
    await post(`${libraryPath(state.library)}/export`, { ...request(), replace });
    dialog.close();
    await refresh();
  } catch (failure) {
    error.textContent = failure.message;
  }
};
folder.onchange = () => update({ folder: folder.value });
byId("export-browse").onclick = async () => {
  const chosen = await chooseFolder("Export to", folder.value, folder.value.slice(0, -lastPart(folder.value).length));
  if (chosen) update({ folder: chosen });
};
byId("export-copy").onclick = async ({ target }) => {
  await navigator.clipboard.writeText(byId("export-command").textContent);
  target.textContent = "Copied";
  target.onblur = () => { target.textContent = "Copy"; };
};
