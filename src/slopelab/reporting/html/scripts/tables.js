// Table rendering, font scaling, overflow handling and sorting.
import { createHtml, createTextNodes } from "./dom.js";
import { formatNumber } from "./numbers.js";
import { splitTableForPrint } from "./table_printing.js";

const MAX_COLLAPSED_ROWS = 200; // must match tables.css
// Minimum lengths of a cell whose text wraps. They must match components.html.
const FIRST_COLUMN_WRAP_LENGTH = 17;
const WRAP_LENGTH = 29;
const MIN_FONT_SIZE = 11; // must match tables.css
const MAX_STACKED_COLUMNS = 7;
const collator = new Intl.Collator("en", { numeric: true });
const isMissing = (text) => text === "-" || text === "";

/**
 * Return each column's minimum width in ems. Store their sum in `--ems`, from which the style sheet
 * derives a font size.
 */
function measureTable(table) {
  const toEms = (element) => element.getBoundingClientRect().width / 15.5;
  table.classList.remove("stacked", "single-line");
  table.classList.add("measuring");
  const widths = [...table.rows[0].cells].map(toEms);
  table.style.setProperty("--ems", toEms(table) || 1);
  table.classList.remove("measuring");
  layOutLongCells(table);
  return widths;
}

/**
 * Keep wrapped text out of the columns that are scrolled out of view, where it leaves its row
 * mostly blank. Stack the cells of each row or, if there are many, put each on a single line.
 */
function layOutLongCells(table) {
  const isOverflowing =
    table.parentNode.clientWidth < MIN_FONT_SIZE * table.style.getPropertyValue("--ems") &&
    table.querySelector("td + .long") !== null;
  const headers = [...table.rows[0].cells].map((cell) => cell.textContent);
  const isStacked = isOverflowing && headers.length <= MAX_STACKED_COLUMNS;
  table.classList.toggle("stacked", isStacked);
  table.classList.toggle("single-line", isOverflowing && !isStacked);
  if (!isStacked) return;
  for (const cell of table.querySelectorAll("td")) cell.dataset.header = headers[cell.cellIndex];
}

/** Mask partially visible columns, since a clipped number reads as a different number. */
function maskClippedColumns(scroller) {
  const headerCells = [...(scroller.querySelector("thead tr")?.cells ?? [])];
  const [stickyRect, ...rects] = headerCells.map((cell) => cell.getBoundingClientRect());
  const origin = scroller.getBoundingClientRect().left;
  const [left, right] = [stickyRect?.right, origin + scroller.clientWidth];
  const findClipped = (edge) => rects.find((rect) => rect.left < edge - 1 && rect.right > edge + 1);
  const [leftClipped, rightClipped] = [left, right].map(findClipped);
  const isOverflowing = scroller.scrollWidth > scroller.clientWidth + 1;
  const hasVisibleColumn = rects.some((rect) => rect.left > left - 1 && rect.right < right + 1);
  const isMasked = isOverflowing && hasVisibleColumn;
  const mask = {
    left: left - origin,
    before: leftClipped && isMasked ? leftClipped.right - left : 0,
    right: scroller.clientWidth,
    after: rightClipped && isMasked ? right - rightClipped.left : 0,
    height: scroller.clientHeight,
    header: scroller.querySelector("thead")?.offsetHeight ?? 0,
  };
  scroller.classList.toggle("overflow-x", isOverflowing);
  scroller.classList.toggle("overflow-y", scroller.scrollHeight > scroller.clientHeight + 1);
  for (const [name, pixels] of Object.entries(mask)) {
    scroller.parentNode.style.setProperty(`--${name}`, `${pixels}px`);
  }
}

function expandTable(table) {
  table.classList.add("expanded");
  return measureTable(table);
}

/** Collapse a long table, write its row count in the footer, and measure it. */
function layOutTable(table) {
  const rowCount = table.tBodies[0].rows.length;
  const footer = table.parentNode.nextElementSibling;
  table.classList.toggle("expanded", rowCount <= MAX_COLLAPSED_ROWS);
  footer.replaceChildren(
    `${formatNumber(rowCount, 12)} row${rowCount === 1 ? "" : "s"}`,
    createHtml("span", { class: "scroll-y-hint" }, ", which scroll"),
    createHtml("span", { class: "scroll-x-hint" }, ". Scroll sideways for more columns."),
  );
  if (rowCount > MAX_COLLAPSED_ROWS) {
    const text = `Show all ${formatNumber(rowCount, 12)} rows`;
    const button = createHtml("button", { type: "button" }, text);
    button.addEventListener("click", () => {
      expandTable(table);
      button.remove();
    });
    footer.append(" ", button);
  }
  measureTable(table);
}

/** Return a cell for `content`, which is a string or an element. */
function createCell(content, header, columnIndex) {
  const isLong = content.length >= (columnIndex ? WRAP_LENGTH : FIRST_COLUMN_WRAP_LENGTH);
  const attributes = { "data-header": header, class: isLong ? "long" : "" };
  return createHtml("td", attributes, ...(isLong ? createTextNodes(content) : [content]));
}

/** Render `columns`, [header, cells] pairs, in `container`. Skip those whose `cells` is nullish. */
export function renderTable(container, columns) {
  const table = container.querySelector("table");
  const visibleColumns = columns.filter(([, cells]) => cells);
  const headers = visibleColumns.map(([header]) => createHtml("th", { scope: "col" }, header));
  const [, firstCells] = visibleColumns[0];
  const rows = firstCells.map((_, i) => {
    const row = visibleColumns.map(([header, cells], j) => createCell(cells[i], header, j));
    return createHtml("tr", {}, ...row);
  });
  table.replaceChildren(
    createHtml("thead", {}, createHtml("tr", {}, ...headers)),
    createHtml("tbody", {}, ...rows),
  );
  layOutTable(table);
}

/** Sort by the column of `header`, toggling the direction. Missing values always come last. */
function sortTable(table, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const sibling of header.parentNode.children) sibling.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const [body, columnIndex] = [table.tBodies[0], header.cellIndex];
  const entries = [...body.rows].map((row) => {
    const text = row.children[columnIndex].textContent.trim();
    // An interval, such as "1 to 2", sorts by its lower bound.
    return { row, text, number: Number(text.split(" to ")[0].replace(/[,%<]/g, "")) };
  });
  const present = entries.filter(({ text }) => !isMissing(text));
  const missing = entries.filter(({ text }) => isMissing(text));
  const isNumeric = present.every(({ number }) => !Number.isNaN(number));
  present.sort(
    (a, b) => sign * (isNumeric ? a.number - b.number : collator.compare(a.text, b.text)),
  );
  body.replaceChildren(); // much faster than moving attached rows individually
  body.append(...[...present, ...missing].map(({ row }) => row));
}

export function setUpTables() {
  const listTables = () => [...document.querySelectorAll("table:has(> thead):not(.part)")];
  for (const table of listTables()) layOutTable(table);
  addEventListener("resize", () => listTables().forEach(layOutLongCells));
  for (const scroller of document.querySelectorAll(".scroller")) {
    const observer = new ResizeObserver(() => maskClippedColumns(scroller));
    observer.observe(scroller);
    observer.observe(scroller.firstElementChild);
    scroller.addEventListener("scroll", () => maskClippedColumns(scroller));
  }
  for (const button of document.querySelectorAll("th button")) {
    button.addEventListener("click", () => sortTable(button.closest("table"), button.parentNode));
  }
  // Printing includes the collapsed rows, and one of them may be the widest.
  addEventListener("beforeprint", () => {
    for (const table of listTables()) splitTableForPrint(table, expandTable(table));
  });
}
