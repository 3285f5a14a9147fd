// Which burst is open. That is kept in the address, so it survives a reload and the browser's Back works.

import { changed, select, state } from "./state.js";

export const openNumber = () => {
  const number = Number(location.hash.match(/^#burst-(\d+)$/)?.[1]);
  return state.library?.bursts.some(it => it.number == number) ? number : null;
};

export function openBurst(number) {
  location.hash = `burst-${number}`;
  select([number]);
}

export function closeBurst() {
  location.hash = "";
  changed();
}

addEventListener("hashchange", changed);
