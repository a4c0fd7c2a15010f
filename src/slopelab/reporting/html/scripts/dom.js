// DOM helpers. Strings are always inserted as text nodes, since they may be user column names.

export const getElement = (id) => document.getElementById(id);

/** Parse the JSON in the script element that is a direct child of `parent`. */
export const readEmbeddedJson = (parent) =>
  JSON.parse(parent.querySelector(":scope > script").textContent);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const createHtml = (tag, attributes, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const createSvg = (tag, attributes, ...children) =>
  populateElement(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );

const NOWRAP_PATTERN =
  /((?<![\w.])[-−]?\d[\d,.]{0,24}(?:e-?\d+|-\d\d(?:-\d\d(?:T[\d:]+\d)?)?)?|--[a-z]+)(?!\w)/;

/** Split `text` into nodes, so that no line breaks at a hyphen in a number, date or option. */
export const createTextNodes = (text) =>
  text
    .split(NOWRAP_PATTERN)
    .map((token, index) => (index % 2 ? createHtml("span", { class: "nowrap" }, token) : token));

export function setText(element, text) {
  if (element.textContent !== text) element.replaceChildren(...createTextNodes(text));
}

export const createListItems = (texts) =>
  texts.map((text) => createHtml("li", {}, ...createTextNodes(text)));

export const createWarnings = (texts) =>
  texts.map((text) => createHtml("p", { class: "verdict warning" }, ...createTextNodes(text)));
