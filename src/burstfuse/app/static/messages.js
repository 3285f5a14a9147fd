// Short notices, and questions that need an answer.

import { byId, make } from "./dom.js";

const TOAST_MS = 7000;
let timer;

export function toast(text) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(timer);
  timer = setTimeout(() => { byId("toast").hidden = true; }, TOAST_MS);
}

/** Resolves to the chosen answer, or to "" for Cancel. */
export function ask(title, text, answers) {
  const dialog = byId("question");
  byId("question-title").textContent = title;
  byId("question-text").textContent = text;
  const buttons = answers.map(value => make("button", { value }, value));
  byId("question-answers").replaceChildren(make("button", { value: "", autofocus: true }, "Cancel"), ...buttons);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise(resolve => { dialog.onclose = () => resolve(dialog.returnValue); });
}
