// Starts the page. Each screen follows the state by itself, in the order of these imports.

import "./burst.js";
import "./develop.js";
import "./panel.js";
import "./frames.js";
import "./grid.js";
import "./job.js";
import { byId } from "./dom.js";
import { showExport } from "./export.js";
import { shortcuts } from "./keys.js";
import { toast } from "./messages.js";
import { chooseAndOpen } from "./start.js";
import { onChange, refresh, state } from "./state.js";

const showKeys = () => byId("keys").showModal();

// The cookie has the key now, so it need not stay in the address, where it could be copied or bookmarked.
history.replaceState(null, "", location.pathname + location.hash);

byId("open-folder").onclick = chooseAndOpen;
byId("show-export").onclick = showExport;
byId("show-keys").onclick = showKeys;
for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
addEventListener("unhandledrejection", event => toast(event.reason.message));
shortcuts("Everywhere", () => true, [
  [["o"], "Open a folder", chooseAndOpen],
  [["e"], "Export", showExport],
  [["?"], "These shortcuts", showKeys],
]);

onChange(() => {
  byId("show-export").disabled = !state.library?.bursts.length;
  if (!state.isGone) byId("gone").close();
  else if (!byId("gone").open) byId("gone").showModal();
});
refresh();
