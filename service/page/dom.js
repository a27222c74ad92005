// Elements are only ever built here, from nodes and strings, so that no name is read as markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const empty = (sentence) => html("p", { class: "empty" }, sentence);

// An attribute called --name sets a CSS variable: the page's policy forbids `style` attributes.
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// What has not changed is left in place, with any selection or tooltip that is on it.
export function fill(id, ...children) {
  const target = byId(id);
  const fresh = build(target.cloneNode(), {}, children);
  if (!fresh.isEqualNode(target)) target.replaceChildren(...fresh.childNodes);
}

const present = (children) => children.flat(Infinity).filter(Boolean);
