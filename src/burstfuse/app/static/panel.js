// The controls beside the picture, and the notes above them.

import { post } from "./api.js";
import { adjust, burst, saved } from "./burst.js";
import { Controls } from "./controls.js";
import { byId, counted, make, setText } from "./dom.js";
import { ask, toast } from "./messages.js";
import { onChange, refresh, state } from "./state.js";

const look = new Controls(byId("look-controls"), changes => adjust(changes, "look"));
const merge = new Controls(byId("merge-controls"), changes => adjust(changes, "merge"));
const balance = new Controls(byId("wb-controls"), setBalance);
let drawn = {}, shifts;

// The sliders move the red and blue gains, in stops from as shot: warmth moves them apart, and tint together.
const BALANCE = [
  { name: "warmth", label: "Warmth", help: "Bluer or yellower than as shot.", least: -1, most: 1 },
  { name: "tint", label: "Tint", help: "Greener or more magenta than as shot.", least: -0.5, most: 0.5 },
];

function shiftsOf(gains, asShot) {
  const [red, blue] = gains ? gains.map((gain, index) => Math.log2(gain / asShot[index])) : [0, 0];
  return { warmth: Math.round(50 * (red - blue)) / 100, tint: Math.round(50 * (red + blue)) / 100 };
}

function setBalance(changes) {
  const { warmth, tint } = Object.assign(shifts, changes), [red, blue] = burst.findings.as_shot;
  adjust({ wb: warmth || tint ? [red * 2 ** (tint + warmth), blue * 2 ** (tint - warmth)] : null }, "look");
}

function showBalance({ wb }, findings) {
  const asShot = findings?.as_shot, refusal = asShot ? null : findings ? "The frames are monochrome." : "Not merged yet.";
  shifts = shiftsOf(asShot && wb, asShot);
  const shared = { kind: "slider", step: 0.01, refusal };
  balance.show(BALANCE.map(it => ({ ...it, ...shared, value: shifts[it.name], changed: shifts[it.name] })));
  setText(byId("wb-gains"), wb ? `R ${wb[0].toFixed(2)}, B ${wb[1].toFixed(2)}` : "as shot");
}

onChange(() => {
  const { about, findings } = burst;
  byId("apply-to-all").disabled = !(state.library?.bursts.length > 1);
  if (drawn.findings != findings) {
    byId("notes").hidden = !findings?.notes.length;
    byId("notes").lastChild.replaceChildren(...(findings?.notes ?? []).map(note => make("li", {}, note)));
  }
  if (about && drawn.about != about) {
    look.show(about.look);
    merge.show(about.merge);
    byId("reset").disabled = !about.adjusted.length;
  }
  if (about && (drawn.about != about || drawn.findings != findings)) showBalance(about, findings);
  drawn = { about, findings };
});

byId("reset").onclick = () => adjust(Object.fromEntries(burst.about.adjusted.map(name => [name, null])), "merge");
byId("apply-to-all").onclick = async () => {
  await saved().then(refresh);
  const others = state.library.bursts.filter(it => it.number != burst.about.number);
  const adjusted = others.filter(it => it.adjusted).length;
  const warning = `The settings of ${counted(adjusted, "other burst")} will be replaced.`;
  if (adjusted && !await ask("Apply to all bursts?", warning, ["Apply"])) return;
  await post(`${burst.path}/apply-to-all`);
  toast(`Applied to ${counted(others.length, "other burst")}.`);
  await refresh();
};
