"""A page object that recovers chart values from the rendered marks and tick labels."""

import json
import re
import shlex

import numpy as np

TIMEOUT_MILLISECONDS = 20_000
MARKUP_LABEL = "</script><img src=x onerror=alert(1)><b>$\\frac$"
HOURLY_ARGUMENTS = "hourly.parquet encoding=seasonal encoding.cycle=daily"
CHAIN_ARGUMENTS = "chain.csv --x Month --y Units --by shop"
CHAIN_SHOP_COUNT = 40
TOWNS_ARGUMENTS = "towns.csv --x Month --y Units --by town"
TOY_ARGUMENTS = "dataset=toy"
AAPL_ARGUMENTS = "alpha=0.1 encoding=timestamp"
SHOPS_ARGUMENTS = "shops.csv --y Units --x Month"
DAILY_ARGUMENTS = "daily.csv --x Date --y Revenue --regressor promo --holidays US --horizon 14"
SWEEP_ARGUMENTS = "-m degree=1,2 optimizer=batch,momentum alpha=0.3,3"
EXPAND_DESCENT = """async () => {
  const details = document.querySelector(".collapsed-descent:not([open])");
  if (!details) return;
  details.open = true;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}"""


def format_shop_name(number):
    return f"Northern distribution centre {number:02} retail"


def build_wide_arguments(count, *extra_inputs):
    """Return the arguments that fit the wide file on its first `count` inputs."""
    inputs = [f"--x={name}" for name in (*(f"c{j}" for j in range(count)), *extra_inputs)]
    return shlex.join(["<i> it's.parquet", "--y", "1", *inputs])


def parse_number(text):
    for suffix, power in zip("kMB", "369", strict=True):
        text = text.replace(suffix, f"e{power}")
    return float(text.replace(",", ""))


class PageReader:
    """An open report. `errors` collects its script errors, dialogs and external requests."""

    def __init__(self, browser, path, width=1366, **options):
        self.page = page = browser.new_page(viewport={"width": width, "height": 720}, **options)
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        self.errors = errors = []
        page.on("console", self._record_console_error)
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("request", lambda request: self._record_request(request, path))
        page.goto(path.as_uri())
        self.wait_until_idle()

    def _record_console_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _record_request(self, request, page_path):
        if request.url.partition("#")[0] != page_path.as_uri():
            self.errors.append(request.url)

    def wait_until_idle(self):
        """Wait until the descent has taken all its steps."""
        self.page.wait_for_selector("[aria-busy=true]", state="detached")

    def expand_descent(self):
        """Open the descent if the report collapses it, and wait until its charts are resized."""
        self.page.evaluate(EXPAND_DESCENT)

    def set_controls(self, **fields):
        if fields.keys() != {"find"}:
            self.expand_descent()
        for name, value in fields.items():
            if name == "scaling":
                self.page.select_option("#scaling", value)
            elif name == "start":
                for j, theta in enumerate(value):
                    self.page.locator("#start input").nth(j).fill(str(theta))
            else:
                self.page.fill(f"#{name.replace('_', '-')}", str(value))
        self.wait_until_idle()

    def get_text(self, selector):
        return self.page.text_content(selector)

    def get_rows(self, table):
        script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.page.eval_on_selector_all(f"#{table} tbody tr", script)

    def get_frame(self):
        return json.loads(self.page.get_attribute("#update", "data-frame"))

    def get_pixels(self, chart, name):
        """Return the vertices of a line, or the centers of markers, with shape (n, 2)."""
        path = self.page.locator(f"#{chart} [data-name='{name}'] > path").last.locator("..")
        path_data = path.locator("path").first.get_attribute("d")
        return np.array(re.findall(r"[ML](-?[\d.]+),(-?[\d.]+)", path_data), float)

    def fit_axis(self, chart, key, transform=float):
        """Return the linear map from pixels to transformed values, fitted to the ticks."""
        script = "(ticks, key) => ticks.map(tick => [+tick.getAttribute(key), tick.textContent])"
        ticks = self.page.eval_on_selector_all(f"#{chart} .axes.{key} .tick", script, key)
        positions, texts = zip(*ticks, strict=True)
        origin = re.search(r"\(from (.+)\)", self.get_text(f"#{chart} .axes.{key} .title"))
        values = [transform(parse_number(text)) for text in texts]
        return np.poly1d(np.polyfit(positions, values, 1)) + (
            parse_number(origin[1]) if origin else 0
        )

    def get_y_values(self, chart, name):
        return self.fit_axis(chart, "y")(self.get_pixels(chart, name)[:, 1])

    def get_points(self, chart, name):
        x = self.fit_axis(chart, "x")(self.get_pixels(chart, name)[:, 0])
        return np.column_stack([x, self.get_y_values(chart, name)])

    def is_in_view(self, chart, name):
        plot = self.page.locator(f"#{chart} .plot")
        x, y, width, height = map(float, plot.get_attribute("viewBox").split())
        pixels = self.get_pixels(chart, name)
        return bool(((pixels >= [x, y]) & (pixels <= [x + width, y + height])).all())

    def swipe(self, x, y, dy):
        """Swipe vertically by `dy` pixels with native touch events, which can scroll."""
        session = self.page.context.new_cdp_session(self.page)
        for index, phase in enumerate(["Start", *["Move"] * 10, "End"]):
            points = [] if phase == "End" else [{"x": x + index / 2, "y": y + dy * index / 10}]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": points}
            )

    def drag(self, chart, start, end):
        """Drag between two points, given as fractions of the plot's width and height."""
        self.expand_descent()
        drag_area = self.page.locator(f"#{chart} .drag-area")
        drag_area.evaluate("drag_area => drag_area.scrollIntoView({block: 'center'})")
        box, mouse = drag_area.bounding_box(), self.page.mouse
        for (x, y), button in (start, mouse.down), (end, mouse.up):
            mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
            button()
        self.wait_until_idle()


def assert_page_renders(reader):
    charts = reader.page.eval_on_selector_all(
        ".chart", "elements => elements.map(e => e.innerHTML)"
    )
    assert all("<path" in chart or "<circle" in chart for chart in charts)
    content = reader.page.inner_text("main") + "".join(
        chart.partition("<svg")[2] for chart in charts
    )
    assert not any(token in content for token in ("NaN", "undefined", "None"))
    assert reader.page.evaluate("document.documentElement.scrollWidth") <= 390
