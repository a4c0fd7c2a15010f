// Links inside an iframe. MLflow shows a report from a blob URL with sandbox="allow-scripts", where
// the browser blocks every navigation, even to a fragment.
import { getElement } from "./dom.js";

export const isEmbedded = window.self !== window.top;

function scrollToFragment(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  const target = getElement(link.getAttribute("href").slice(1));
  if (!target) return;
  for (const details of document.querySelectorAll("details")) {
    if (details.contains(target)) details.open = true;
  }
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

/** If the page is embedded, follow its fragment links by script, and turn the others into text. */
export function setUpLinks() {
  if (!isEmbedded) return;
  for (const id of ["sweep-link", "group-link"]) getElement(id)?.remove();
  for (const link of document.querySelectorAll("a:not([href^='#'])")) {
    link.replaceWith(link.textContent);
  }
  addEventListener("click", scrollToFragment);
}
