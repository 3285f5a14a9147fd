// Draws the controls that the server describes. They are updated in place, so a slider can be dragged meanwhile.

import { make } from "./dom.js";

let made = 0;

export class Controls {
  #box;
  #onChange;
  #shape;
  #widgets = [];

  /** `onChange` is given the settings to change. A null restores a default. */
  constructor(box, onChange) {
    this.#box = box;
    this.#onChange = onChange;
  }

  show(controls) {
    const shape = JSON.stringify(controls.map(keyOf));
    if (shape != this.#shape) {
      const kept = new Map(this.#widgets.map(it => [it.key, it]));
      this.#widgets = controls.map(it => kept.get(keyOf(it)) ?? widget(it, this.#onChange));
      const rows = this.#widgets.map(it => it.row), focused = document.activeElement;
      this.#box.replaceChildren(...rows);
      if (this.#box.contains(focused)) focused.focus();
      this.#shape = shape;
    }
    controls.forEach((control, index) => this.#widgets[index].update(control));
  }
}

const keyOf = control => [control.name, ...control.choices?.map(it => it.label) ?? []].join();

function widget(control, onChange) {
  const id = `control-${made++}`, { parts, update } = KINDS[control.kind](control, id, onChange);
  const row = make("div", { className: `control ${control.kind}`, "data-name": control.name }, ...parts);
  return {
    key: keyOf(control),
    row,
    update(now) {
      row.title = now.refusal ?? now.help ?? "";
      row.classList.toggle("changed", Boolean(now.changed));
      row.classList.toggle("refused", Boolean(now.refusal));
      for (const input of row.querySelectorAll("input")) input.disabled = Boolean(now.refusal);
      update(now);
    },
  };
}

const span = control => ({ min: control.least, max: control.most, step: control.step });
const labelFor = (id, control) => make("label", { htmlFor: id }, control.label);
const typed = input => input.value == "" ? null : input.valueAsNumber;

const KINDS = {
  slider(control, id, onChange) {
    const set = value => onChange({ [control.name]: value });
    const range = make("input", { id, type: "range", ...span(control), ...control.slider });
    const number = make("input", { type: "number", ...span(control), "aria-label": `${control.label}, as a number` });
    const label = labelFor(id, control);
    const write = value => { number.value = value.toFixed(control.step < 1 ? 2 : 0); };
    range.oninput = () => {
      write(range.valueAsNumber);
      set(range.valueAsNumber);
    };
    number.onchange = () => set(typed(number));
    label.ondblclick = range.ondblclick = () => set(null);
    return { parts: [label, range, number], update: now => write(range.value = now.value) };
  },

  number(control, id, onChange) {
    const input = make("input", { id, type: "number", ...span(control), placeholder: "full size" });
    input.onchange = () => onChange({ [control.name]: typed(input) });
    return { parts: [labelFor(id, control), input], update: now => { input.value = now.value ?? ""; } };
  },

  switch(control, id, onChange) {
    const input = make("input", { id, type: "checkbox", onchange: () => onChange({ [control.name]: input.checked }) });
    return { parts: [labelFor(id, control), input], update: now => { input.checked = now.value; } };
  },

  choice(control, id, onChange) {
    const inputs = control.choices.map(() => make("input", { type: "radio", name: id }));
    const labels = control.choices.map((choice, index) => make("label", {}, inputs[index], choice.label));
    const group = make("div", { className: "joined", role: "radiogroup", "aria-labelledby": id }, ...labels);
    const update = now => now.choices.forEach(({ chosen, refusal, sets }, index) => {
      Object.assign(inputs[index], { checked: chosen, disabled: Boolean(refusal), onchange: () => onChange(sets) });
      labels[index].title = refusal ?? now.help ?? "";
    });
    return { parts: [make("span", { id }, control.label), group], update };
  },
};
