"""Tests that no page clips or splits a number on a laptop, on a phone or in print."""

import re
import shutil
import subprocess

import pytest

from tests.reporting.html.page_reader import (
    CHAIN_ARGUMENTS,
    DAILY_ARGUMENTS,
    SHOPS_ARGUMENTS,
    SWEEP_ARGUMENTS,
)

pytestmark = pytest.mark.slow

PAGE_COMMANDS = {
    "run": "run encoding=timestamp scaling=none stop.max_iterations=9",
    "grouped fit": f"run {CHAIN_ARGUMENTS}",
    "grouped forecast": f"forecast {CHAIN_ARGUMENTS} --horizon 6",
    "forecast": f"forecast {DAILY_ARGUMENTS}",
    "sweep": f"run {SWEEP_ARGUMENTS}",
}
# Returns the text of each element that is clipped or split.
FIND_LAYOUT_ERRORS = """() => {
  const errors = [], queryVisible = (selector) => [...document.querySelectorAll(selector)]
    .filter((element) => element.checkVisibility());
  if (document.documentElement.scrollWidth > innerWidth) errors.push("the page is too wide");
  for (const field of queryVisible("input:not([type=range])"))
    if (field.scrollWidth > field.clientWidth) errors.push(field.value);
  for (const text of queryVisible(".chart text")) {
    const [bounds, chart] = [text, text.closest(".chart")].map((e) => e.getBoundingClientRect());
    if (bounds.left < chart.left - 1 || bounds.right > chart.right + 1)
      errors.push(text.textContent);
  }
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    if (node.parentNode.closest("script, svg") || !node.parentNode.checkVisibility()) continue;
    for (const match of node.data.matchAll(/(?<!\\w)-?\\d[\\d,.e-]*\\d(?!\\w)/g)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      if (range.getClientRects().length > 1) errors.push(match[0]);
    }
  }
  return errors;
}"""
FIND_COVERED_FOCUS = """() => {
  const control = document.activeElement;
  if (!control.matches("a, button, input, select, summary")) return [];
  const { left, top, width } = control.getClientRects()[0];
  const isCovered = !control.contains(document.elementFromPoint(left + width / 2, top + 3));
  return isCovered ? [control.outerHTML] : [];
}"""
FIND_SCROLLING_TABLES = (
    "elements => elements.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.parentNode.id)"
)


@pytest.mark.parametrize("page_type", PAGE_COMMANDS)
def test_page_fits_laptop_phone_and_print(page_type, build_page, open_page, tmp_path):
    path = build_page(PAGE_COMMANDS[page_type])
    page = open_page(path, width=1280).page
    assert (
        page.evaluate(FIND_LAYOUT_ERRORS)
        == page.eval_on_selector_all(".scroller", FIND_SCROLLING_TABLES)
        == []
    )
    assert page.locator(".chart").first.bounding_box()["y"] < 400
    assert not re.search(r"\de\+\d|NaN|undefined", page.inner_text("main"))
    tables = page.locator(".table:visible").evaluate_all(
        "tables => tables.map(e => [e.querySelector('tbody').rows.length, e.lastChild.innerText])"
    )
    assert all(footer.startswith(f"{count:,} row") for count, footer in tables)

    phone = open_page(path, width=390, has_touch=True).page
    assert phone.evaluate(FIND_LAYOUT_ERRORS) == []
    for name in phone.eval_on_selector_all(".scroller", FIND_SCROLLING_TABLES):
        assert name in ("groups", "ranking", "coefficients")
        first_cell = phone.locator(f"#{name} td").first
        before = first_cell.bounding_box()["x"]
        phone.locator(f"#{name} .scroller").evaluate("scroller => scroller.scrollBy(150, 0)")
        assert first_cell.bounding_box()["x"] == before

    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed, so the printed page cannot be read")
    cells = page.locator(".table:visible :is(td, th)").all_text_contents()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "-raw", "page.pdf", "-"], text=True)
    assert set(re.findall(r"\S*\d\S*", " ".join(cells))) - set(printed.split()) == set()
    if "grouped" in page_type:
        table_pages = [
            pdf_page for pdf_page in printed.split("\f") if len(re.findall("new", pdf_page)) > 9
        ]
        assert "95%" in table_pages[0]  # the header repeats on each page


def test_wide_table_prints_in_legible_parts(open_run_report):
    page = open_run_report(f"{SHOPS_ARGUMENTS} --x w --x open --by shop split=0.2 horizon=3").page
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
    headers = page.locator("#groups th").all_text_contents()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    tables = page.locator("#groups table:visible")
    font_sizes = tables.evaluate_all("es => es.map(e => parseFloat(getComputedStyle(e).fontSize))")
    assert min(font_sizes) >= 10
    assert max(tables.evaluate_all("es => es.map(e => e.offsetWidth)")) <= 680
    assert tables.locator("th:not(:first-child)").all_text_contents() == headers[1:]
    assert set(tables.locator("th:first-child").all_text_contents()) == {"shop"}


def test_phone_shows_every_cell_of_coefficient_row(open_run_report):
    arguments = f"{SHOPS_ARGUMENTS} --x shop --x open encoding=seasonal degree=2 target=log"
    cells = open_run_report(arguments, width=390).page.locator("#coefficients td")
    assert max(cells.evaluate_all("es => es.map(e => e.getBoundingClientRect().right)")) <= 390


@pytest.mark.parametrize(
    ("page_type", "last_control", "step_count"),
    [("grouped forecast", "#groups tr:nth-child(30) button", 45), ("run", "#zoom", 14)],
)
def test_keyboard_focus_is_never_covered(
    page_type, last_control, step_count, build_page, open_page
):
    page = open_page(build_page(PAGE_COMMANDS[page_type]), width=390).page
    page.focus(last_control)
    covered = []
    for _ in range(step_count):
        page.keyboard.press("Shift+Tab")
        covered += page.evaluate(FIND_COVERED_FOCUS)
    assert covered == []


def test_partially_visible_column_is_masked(build_page, open_page):
    page = open_page(build_page(PAGE_COMMANDS["grouped forecast"]), width=390).page
    for distance in 25, 40, 55:
        clipped_cells = page.locator("#groups").evaluate(
            """async (region, distance) => {
              region.firstChild.scrollBy(distance, 0);
              await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
              const [before, after] = ["::before", "::after"]
                .map((side) => parseFloat(getComputedStyle(region, side).width));
              const [first, ...cells] = [...region.querySelectorAll("th")]
                .map((cell) => cell.getBoundingClientRect());
              const edges = [first.right + before, region.getBoundingClientRect().right - after];
              return cells.filter((c) => edges.some((x) => c.left < x - 1 && c.right > x + 1));
            }""",
            distance,
        )
        assert clipped_cells == []
