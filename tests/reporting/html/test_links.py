"""Browser tests of the links within a report."""

import pytest
from playwright.sync_api import expect

from tests.reporting.html.page_reader import TOWNS_ARGUMENTS, TOY_ARGUMENTS

pytestmark = pytest.mark.slow

# MLflow's artifact viewer embeds an HTML file in this way.
EMBED_REPORT = """(html) => {
  const frame = Object.assign(document.createElement("iframe"), { width: 1200, height: 400 });
  frame.sandbox = "allow-scripts";
  frame.src = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  document.body.append(frame);
}"""


@pytest.mark.parametrize(
    ("arguments", "target"), [(TOY_ARGUMENTS, "#descent"), (TOWNS_ARGUMENTS, "#all-groups")]
)
def test_fragment_link_scrolls_in_sandboxed_frame(arguments, target, build_page, browser):
    with browser.new_page() as page:
        page.evaluate(EMBED_REPORT, build_page(f"run {arguments}").read_text())
        frame = page.frame_locator("iframe")
        frame.locator(".chart svg").first.wait_for()
        frame.locator(f"a[href='{target}']").click()
        expect(frame.locator(target)).to_be_in_viewport()


def test_group_link_opens_that_group(open_run_report):
    reader = open_run_report(TOWNS_ARGUMENTS)
    urls = {}
    for town in "100% #1/a", "Bath & Wells":
        reader.set_controls(find=town)
        urls[town] = reader.page.evaluate("location.href")
        assert reader.page.locator("#group-link").evaluate("link => link.href") == urls[town]
    reader.page.goto(urls["100% #1/a"])
    expect(reader.page.locator("#group-name")).to_have_text("town = 100% #1/a")
    reader.page.reload()
    expect(reader.page.locator("#group-name")).to_have_text("town = 100% #1/a")
