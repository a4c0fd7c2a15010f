"""The entry point of the `slopelab` command, and its error reporting."""

import atexit
import gc
import io
import os
import pkgutil
import re
import sys

from slopelab.cli.parser import build_parser
from slopelab.errors import SlopelabError, describe_plugin_error
from slopelab.reporting.text.redaction import redact_secrets
from slopelab.storage.project import find_project_root
from slopelab.tracking import prepare_environment

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT
GC_THRESHOLD = 100_000


def main(argv: list[str] | None = None) -> int:
    """Run the subcommand in `argv`, by default `sys.argv[1:]`, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)  # not all encodings have θ
    parser, subparsers = build_parser()
    if argv[:1] in (["-sc"], ["--shell-completion"]):  # Hydra's completion script omits `run`
        argv = ["run", *argv]
    if not argv or argv[0] not in subparsers:
        parser.parse_args(argv or ["--help"])  # prints the help, the version or an error, and exits

    # The subparser is called directly, since intermixed parsing does not support subcommands.
    command = argv[0]
    args, unknown_arguments = subparsers[command].parse_known_intermixed_args(argv[1:])
    if unknown_arguments:
        hint = " Settings are written key=value, as in alpha=0.1." if command == "run" else ""
        message = f"Unknown argument {unknown_arguments[0]}.{hint} See `slopelab {command} --help`."
        return _report_error(message, EXIT_USAGE)

    prepare_environment()
    # MLflow creates millions of long-lived objects, which the default threshold keeps rescanning.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # the final collection would take over half a second
    try:
        return pkgutil.resolve_name(args.handler)(args)
    except KeyboardInterrupt:
        return _report_error(
            "Interrupted. Finished results are kept; repeat the command to resume.",
            EXIT_INTERRUPTED,
        )
    except BrokenPipeError:  # for example, after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except SlopelabError as error:
        return _report_error(str(error))
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _report_error(
            f"{cause}. Check the path, its permissions and the free space, and run again."
        )
    except MemoryError:
        return _report_error("Out of memory. Use fewer rows or columns, or a lower degree.")
    except Exception as error:
        plugin_message = describe_plugin_error(error, find_project_root())
        if plugin_message is None:
            raise
        return _report_error(plugin_message)


def _report_error(message: str, exit_status: int = EXIT_FAILURE) -> int:
    """Print `message` to stderr without secrets or control characters, and return the status."""
    # A newline is preserved only before an indented line, such as a caret under a formula.
    for line in re.split(r"\n(?=  )", f"error: {redact_secrets(message)}"):
        print("".join(char if char.isprintable() else " " for char in line), file=sys.stderr)
    return exit_status
