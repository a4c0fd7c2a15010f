"""`slopelab --shell-completion`: install or query tab completion."""

from argparse import Namespace

from slopelab.cli.parser import build_parser
from slopelab.config.inspection import run_shell_completion
from slopelab.config.search_path import ConfigSearchPath
from slopelab.storage.project import find_project_root


def run_command(args: Namespace) -> int:
    """Print the completion script, or the completions of the current command line."""
    _, subparsers = build_parser()
    run_shell_completion(ConfigSearchPath(find_project_root()), args.arguments, list(subparsers))
    return 0
