// The strip of the current burst's frames: the reference, leaving out and splitting.

import { thumbnailAddress } from "./api.js";
import { burst, rearrange } from "./burst.js";
import { byId, make, thumbnail } from "./dom.js";
import { onChange, state } from "./state.js";

const list = byId("frames").firstElementChild;
let drawn;

function measured(found) {
  if (found.share == null) return "Could not be used";
  const stops = Math.abs(found.stops) < 0.05 ? "0.0" : (found.stops < 0 ? "−" : "+") + Math.abs(found.stops).toFixed(1);
  return `${stops} EV · ${Math.round(100 * found.share)}% of merge`;
}

function item(frame, place, found, isReference) {
  const { file, index, name, left_out: isOut, chosen } = frame;
  const button = (action, label, properties) =>
    make("button", { "data-key": `${action} ${file} ${index}`, "aria-label": `${label}: ${name}`, ...properties }, label);
  const stated = [frame.shutter, frame.iso > 0 && `ISO ${Math.round(frame.iso)}`].filter(Boolean).join(" · ");
  const reference = button("reference", "Reference", {
    "aria-pressed": isReference,
    disabled: isOut,
    title: chosen ? "Let burstfuse choose again" : "Show this frame's moment and framing",
    onclick: () => rearrange("reference", chosen ? {} : { file, index }),
  });
  const use = button("use", isOut ? "Put back" : "Leave out", {
    onclick: () => rearrange("leave-out", { file, is_out: !isOut }),
  });
  const outcome = isOut ? "Left out" : found ? measured(found) : "\u00a0";
  const split = place > 0 && index == 0 && button("split", "Split", {
    className: "split",
    title: "Start a new burst here",
    onclick: () => rearrange("split", { file }),
  });
  const facts = make(
    "div",
    {},
    make("p", { className: "cut", title: name }, name),
    make("p", { className: "dim cut" }, stated || "Exposure not stated"),
    make("p", { className: `cut ${found && found.share == null ? "warning" : "dim"}` }, outcome),
    make("div", { className: "row" }, reference, use),
  );
  const className = `frame ${isOut ? "out" : ""} ${isReference ? "reference" : ""}`;
  return make("li", {}, split, make("div", { className }, thumbnail(thumbnailAddress(state.library, file)), facts));
}

onChange(() => {
  byId("frames").hidden = !burst.path;
  const frames = burst.about?.frames ?? [], { findings } = burst, key = JSON.stringify([burst.path, frames, findings]);
  if (key == drawn) return;
  drawn = key;
  const used = frames.filter(it => !it.left_out), focused = document.activeElement.dataset.key;
  list.replaceChildren(...frames.map((frame, place) => {
    const at = used.indexOf(frame);
    return item(frame, place, findings?.frames[at], frame.chosen || at === findings?.reference);
  }));
  if (focused) list.querySelector(`[data-key="${focused}"]`)?.focus();
  // A long burst's reference may lie out of sight. The strip does not move while the user is working in it.
  if (!list.matches(":hover, :focus-within")) list.querySelector(".reference")?.scrollIntoView({ inline: "nearest" });
});
