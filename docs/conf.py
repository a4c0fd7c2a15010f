"""The Sphinx configuration for `make docs`.

The source directory is the repository root, so that the pages' relative links work both on disk
and in the built manual.
"""

import re
from pathlib import Path

from sphinx.application import Sphinx

import slopelab

project = "slopelab"
release = slopelab.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/reference/*.rst"]
exclude_patterns = [".*", "build", "data", "mlartifacts", "runs", "tests"]  # not even traversed
myst_heading_anchors = 4
highlight_language = "text"
smartquotes = False  # quoted values in docstrings are Python literals

default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # NumPy-style docstrings give the types
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"slopelab {release}"
html_show_copyright = False
html_copy_source = False


def append_toctree(app: Sphinx, document_name: str, source: list[str]) -> None:
    """Derive the navigation from the README's table of pages. An unlisted page fails the build."""
    if document_name != root_doc:
        return
    table = "\n".join(line for line in source[0].splitlines() if line.startswith("|"))
    pages = dict.fromkeys(re.findall(r"\]\(([\w/-]+)\.md\)", table))
    entries = "\n".join([*pages, "docs/reference/index"])
    source[0] += f"\n```{{toctree}}\n:hidden:\n\n{entries}\n```\n"


def write_index_page(app: Sphinx, error: Exception | None) -> None:
    """Copy the home page to index.html, which web servers expect."""
    if error is None:
        Path(app.outdir, f"{root_doc}.html").copy(Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    """Register the event handlers."""
    app.connect("source-read", append_toctree)
    app.connect("build-finished", write_index_page)
