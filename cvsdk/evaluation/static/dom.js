// Building pages without markup: a string always becomes text, so no label or file name can become an element.

const present = (value) => value !== null && value !== undefined && value !== false;
const nodesOf = (children) => children.flat(Infinity).filter(present);

function fill(node, properties, children) {
  for (const [name, value] of Object.entries(properties).filter(([, value]) => present(value))) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") restyle(node, value);
    else node.setAttribute(name, value);
  }
  node.append(...nodesOf(children));
  return node;
}

/** An element. `properties` are attributes, listeners such as `onclick`, and `style` as an object. */
export const html = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);

export const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

/** Replaces a node's children. The focus moves on to the new child with the same `data-key`. */
export function put(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...nodesOf(children));
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return node;
}

export function restyle(node, style) {
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
}

/** The style that lays an element over a box, inside a parent of the image's size. */
export const place = ({ left, top, right, bottom }) => ({
  left: `${100 * left}%`,
  top: `${100 * top}%`,
  width: `${100 * (right - left)}%`,
  height: `${100 * (bottom - top)}%`,
});

export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

export const percent = (share) => `${Math.round(100 * share)}%`;
