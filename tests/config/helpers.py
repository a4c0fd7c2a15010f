"""Helpers that write config files and plug-ins into the test's working directory."""

import re
from pathlib import Path

from tests.support import REPOSITORY_ROOT, run_shell

EXTENDING_PAGE = (REPOSITORY_ROOT / "docs/extending.md").read_text()


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_example_plugins():
    """Write lab.py and its config files, as docs/extending.md gives them."""
    Path("lab.py").write_text(re.search(r"```python\n(.*?)```", EXTENDING_PAGE, re.DOTALL)[1])
    for group in ("encoding", "optimizer", "loss", "dataset"):
        Path("conf", group).mkdir(parents=True, exist_ok=True)
    run_shell("\n".join(re.findall("(?m)^echo .*", EXTENDING_PAGE)))
