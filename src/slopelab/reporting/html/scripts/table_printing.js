// Printing of a table that is too wide for the paper, as several tables with the same first column.
import { createHtml } from "./dom.js";

// The width of A4 within page.css's margins, over tables.css's smallest printed font.
const MAX_PRINTED_EMS = 680 / 10;

/** Return the column indices of each part, given each column's header and width in ems. */
function partitionColumns(headers, widths) {
  const parts = [];
  let freeWidth = -Infinity;
  for (let j = 1; j < widths.length; j++) {
    const isInterval = (index) => headers[index]?.endsWith("interval");
    // An interval stays beside its estimate.
    const requiredWidth = widths[j] + (isInterval(j + 1) ? widths[j + 1] : 0);
    if (requiredWidth > freeWidth) {
      parts.push([0]);
      freeWidth = MAX_PRINTED_EMS - widths[0];
    }
    parts.at(-1).push(j);
    freeWidth -= widths[j];
  }
  return parts;
}

function copyColumns(table, columnIndices, widths) {
  const copyRow = ({ cells }) =>
    createHtml("tr", {}, ...columnIndices.map((j) => cells[j].cloneNode(true)));
  const [header, ...rows] = [...table.rows].map(copyRow);
  const ems = columnIndices.reduce((sum, j) => sum + widths[j], 0);
  const body = createHtml("tbody", {});
  for (const row of rows) body.append(row);
  const attributes = { class: "part", style: `--ems: ${ems}` };
  return createHtml("table", attributes, createHtml("thead", {}, header), body);
}

/** Insert the parts that are printed in place of `table` if its columns' `widths` do not fit. */
export function splitTableForPrint(table, widths) {
  const headers = [...table.rows[0].cells].map((cell) => cell.textContent);
  const parts = partitionColumns(headers, widths);
  if (parts.length < 2) return;
  const copies = parts.map((columnIndices) => copyColumns(table, columnIndices, widths));
  table.after(...copies);
  function removeCopies() {
    for (const copy of copies) copy.remove();
  }
  addEventListener("afterprint", removeCopies, { once: true });
}
