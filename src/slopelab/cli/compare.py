"""`slopelab compare`: compare the pipeline's results with those of a git revision."""

from argparse import Namespace

from slopelab.errors import SlopelabError
from slopelab.pipeline.compare import format_revision_comparison
from slopelab.reporting.text import terminal
from slopelab.storage.project import find_project_root


def run_command(args: Namespace) -> int:
    """Print a Markdown comparison of the workspace with `args.revision`."""
    root = find_project_root()
    if not (root / "params.yaml").is_file():
        raise SlopelabError(
            f"There is no params.yaml in {root}. Run this in a project; see `slopelab init`."
        )
    terminal.print_result(format_revision_comparison(root, args.revision))
    return 0
