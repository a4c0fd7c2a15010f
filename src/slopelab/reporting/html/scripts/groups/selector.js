// Selection of a group by search, table row or URL. reporting/html/groups.py builds the data.
import { createHtml, getElement } from "../dom.js";
import { isEmbedded } from "../links.js";
import { formatNumber } from "../numbers.js";
import { createLabelSearch } from "./search.js";

const MAX_SUGGESTIONS = 8;

const formatFragment = (label) => `#${new URLSearchParams({ group: label })}`;

/** Return the index of the group that the URL's fragment names, or -1. */
const findLinkedGroup = (labels) =>
  labels.indexOf(new URLSearchParams(location.hash.slice(1)).get("group"));

function addSelectionListeners(rows, labels, renderGroup) {
  const searchLabels = createLabelSearch(labels);
  function selectGroup(index) {
    renderGroup(index);
    if (!isEmbedded) history.replaceState(null, "", formatFragment(labels[index]));
  }
  function createSuggestion(index) {
    const button = createHtml("button", { type: "button" }, labels[index]);
    button.addEventListener("click", () => selectGroup(index));
    return button;
  }
  getElement("find").addEventListener("input", ({ target: { value } }) => {
    const hasQuery = value.trim() !== "";
    const matches = hasQuery ? searchLabels(value) : [];
    const summary = `${formatNumber(matches.length, 12)} of ${formatNumber(labels.length, 12)} names match.`;
    const suggestions =
      matches.length > 1 ? matches.slice(0, MAX_SUGGESTIONS).map(createSuggestion) : [];
    getElement("matches").replaceChildren(hasQuery ? summary : "", ...suggestions);
    if (matches.length) selectGroup(matches[0]);
  });
  const indexByRow = new Map(rows.map((row, index) => [row, index]));
  for (const direction of ["previous", "next"]) {
    getElement(`${direction}-group`).addEventListener("click", () => {
      // Follow the table's current sort order.
      const row =
        getElement("groups").querySelector("[aria-current]")[`${direction}ElementSibling`];
      if (row) selectGroup(indexByRow.get(row));
    });
  }
  rows[0].parentNode.addEventListener("click", ({ target }) => {
    selectGroup(indexByRow.get(target.closest("tr")));
    getElement("group-name").focus({ preventScroll: true });
    getElement("group-selector").scrollIntoView();
  });
}

/** Select the linked or first group. A selection calls every view with (details, groupKey, tableRow). */
export function setUpGroups(views) {
  const { groupColumn, keyColumns, detailedCount, valueIndices, values } = JSON.parse(
    getElement("group-data").textContent,
  );
  const rows = groupColumn ? [...getElement("groups").querySelector("tbody").rows] : [];
  const labels = rows.map((row) => row.querySelector("button").textContent);
  function renderGroup(index) {
    const hasDetails = index < detailedCount;
    if (groupColumn) {
      getElement("groups").querySelector("[aria-current]")?.removeAttribute("aria-current");
      rows[index].setAttribute("aria-current", "true");
      getElement("group-name").textContent = `${groupColumn} = ${labels[index]}`;
      getElement("group-link")?.setAttribute("href", formatFragment(labels[index]));
      getElement("group-absent").hidden = hasDetails;
      getElement("group").hidden = !hasDetails;
    }
    if (!hasDetails) return;
    const details = Object.fromEntries(
      Object.entries(valueIndices).map(([name, indices]) => [name, values[indices[index]]]),
    );
    const groupKey = keyColumns.length
      ? keyColumns.map((column) => column[index])
      : [labels[index]];
    for (const renderView of views) renderView(details, groupKey, rows[index]);
  }
  function renderLinkedGroup() {
    const index = findLinkedGroup(labels);
    if (index < 0) return false;
    renderGroup(index);
    getElement("group-selector").scrollIntoView();
    return true;
  }
  if (groupColumn) {
    addSelectionListeners(rows, labels, renderGroup);
    addEventListener("hashchange", renderLinkedGroup);
  }
  if (!renderLinkedGroup()) renderGroup(0);
}
