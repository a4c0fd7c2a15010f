// Initialization that every page needs: text wrapping, tables, embedded charts and links.
import { createChartRenderer } from "./charts/figure.js";
import { createTextNodes, readEmbeddedJson } from "./dom.js";
import { setUpLinks } from "./links.js";
import { setUpTables } from "./tables.js";

const PROSE_SELECTOR = "p, li, dd, pre, code, summary, figcaption, .long";

function preventBreaksInNumbers() {
  for (const element of document.querySelectorAll(PROSE_SELECTOR)) {
    const containers = [element, ...element.querySelectorAll("small")];
    for (const node of containers.flatMap((container) => [...container.childNodes])) {
      if (node instanceof Text) node.replaceWith(...createTextNodes(node.data));
    }
  }
}

function renderEmbeddedCharts() {
  const containers = [...document.querySelectorAll(".chart:has(> script)")];
  // Measure all containers before drawing any, so that the browser computes the layout once.
  const renderers = containers.map((container) => createChartRenderer(container.parentNode));
  for (const [index, render] of renderers.entries()) render(readEmbeddedJson(containers[index]));
}

/** Scroll the focused control clear of sticky headers, whose size is its scroll margin. */
function revealFocusedElement({ target }) {
  if (!target.matches(":is(a, button, input, select, summary):focus-visible")) return;
  (target.closest("th, td") ?? target).scrollIntoView({ block: "nearest", inline: "nearest" });
}

export function setUpPage() {
  preventBreaksInNumbers();
  setUpTables();
  renderEmbeddedCharts();
  addEventListener("beforeprint", () => {
    for (const details of document.querySelectorAll(".notes details, details.notes")) {
      details.open = true;
    }
  });
  addEventListener("focusin", revealFocusedElement);
  setUpLinks();
}
