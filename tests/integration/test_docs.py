"""The docs' commands run, and print what the docs say."""

import io
import re
import shlex
import shutil
from contextlib import redirect_stdout

import pytest

from tests.support import REPOSITORY_ROOT, run_shell

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]

EXAMPLE_PAGES = (
    "tutorial",
    "own-data",
    "regression",
    "forecasting",
    "predicting",
    "evaluating",
    "library",
)


def extract_code_blocks(page, *languages):
    """Return (language, body) pairs. `sh` blocks install, serve or download, and are not run."""
    matches = re.findall(
        r"^```(\w+)\n(.*?)^```", (REPOSITORY_ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )
    return [(language, body) for language, body in matches if language in languages]


def run_example_line(line, run_cli):
    """Run a line in this process, or in a shell if it uses shell syntax; return its output."""
    fails = "# fails" in line
    if not line.startswith("slopelab ") or re.search(r'[|<>&;$*?{(~`"]', re.sub("'.*?'", "", line)):
        return run_shell(line, should_fail=fails)
    completed = run_cli(*shlex.split(line, comments=True)[1:])
    assert bool(completed.code) == fails, completed.err
    return completed.out + completed.err


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in EXAMPLE_PAGES)])
def test_examples_run_and_print_documented_output(
    page, reproduced_checkout, reproduced_project, run_cli
):
    shutil.copytree(REPOSITORY_ROOT / "docs", "docs")
    output, executed_count = reproduced_checkout[1], 0
    for language, body in extract_code_blocks(page, "bash", "python", "text"):
        executed_count += language != "text"
        if language == "bash":
            output = "".join(run_example_line(line, run_cli) for line in body.splitlines())
        elif language == "python":
            with redirect_stdout(io.StringIO()) as stdout:
                exec(body, {})
            output = stdout.getvalue()
            # A comment after a print says what it prints.
            assert all(expected in output for expected in re.findall(r"print\(.*\)  # (.*)", body))
        else:
            assert [line for line in body.splitlines() if line not in output] == []
    assert executed_count, "the page has no example that can be run"


def test_links_and_anchors_resolve():
    for page in (REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page, file)
