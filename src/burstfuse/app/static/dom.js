// Making and finding elements. Text always goes in as text, so no file's name can become markup.

export const byId = id => document.getElementById(id);

/** Properties with a dash in their name, and `role`, are set as attributes. Children that are falsy are left out. */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name == "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.filter(Boolean));
  return element;
}

/** Leave unchanged text alone, or a screen reader would announce it again. */
export function setText(element, text) {
  if (element.textContent != text) element.textContent = text;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count == 1 ? "" : "s"}`;

export function thumbnail(address) {
  const image = make("img", { loading: "lazy", alt: "", src: address, onerror: () => image.replaceWith("No preview") });
  return make("div", { className: "thumbnail" }, image);
}
