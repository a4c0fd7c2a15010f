"""`slopelab evaluate`: the scores of saved models on new labelled rows."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from slopelab.api.evaluation import build_score_records, load_candidates, score_candidates
from slopelab.cli.parser import get_file_options
from slopelab.data.conditions import Condition
from slopelab.data.dataset import DatasetMetadata
from slopelab.errors import SlopelabError
from slopelab.evaluation.model_scores import Evaluation
from slopelab.readers.labelled_rows import LabelledRowsRequest, read_labelled_file
from slopelab.readers.parsing.columns import ReadOptions
from slopelab.reporting.html.evaluation_report import write_evaluation_report
from slopelab.reporting.text import terminal
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.reporting.text.evaluation import (
    describe_results,
    format_evaluation_title,
    format_score_table,
)
from slopelab.reporting.text.redaction import redact_secrets
from slopelab.storage import documents
from slopelab.storage.project import find_project_root
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.run_paths import allocate_run_path


def run_command(args: Namespace) -> int:
    """Print the scores and write the page. Return 1 if `--require-better` is not satisfied."""
    if args.require_better and len(args.models) < 2:
        raise SlopelabError("--require-better needs two models: the current one, then the new one.")
    options = get_file_options(args)
    candidates = load_candidates(args.models)
    request = LabelledRowsRequest(
        candidates,
        target=options.pop("y", None),
        roles={role: options.pop(role) for role in ("weights", "cluster") if role in options},
        where=[Condition.parse(text) for text in options.pop("where", ())],
        options=ReadOptions(**options),
    )
    evaluation = score_candidates(candidates, read_labelled_file(args.input, request), "cli")
    summary = _format_summary(evaluation, _write_report(args, evaluation))
    if args.json:
        terminal.print_json(documents.to_json(build_score_records(evaluation)))
        terminal.log_message(summary)
    else:
        terminal.print_result(summary)
    last = evaluation.scores[-1]
    if args.require_better and last.test and last.test.verdict != "better":
        terminal.log_message(
            f"--require-better failed: the verdict on {last.name} is {last.test.verdict}."
        )
        return 1
    return 0


def _write_report(args: Namespace, evaluation: Evaluation) -> Path:
    """Write the page into a directory of runs/ that is unique to the command and its results."""
    arguments = ["slopelab", "evaluate", *args.models, "--input", str(args.input)]
    for name, value in get_file_options(args).items():
        for item in value if isinstance(value, list) else [value]:
            arguments.append(f"--{name.replace('_', '-')}={item}")
    fingerprint = documents.compute_fingerprint(arguments, build_score_records(evaluation))
    metadata = DatasetMetadata("file", evaluation.title)
    directory = allocate_run_path(find_project_root(), metadata, f"evaluation-{fingerprint[:8]}")
    path = RunDirectory(directory).report_file
    write_evaluation_report(path, evaluation, redact_secrets(shlex.join(arguments)))
    return path


def _format_summary(evaluation: Evaluation, report_path: Path) -> str:
    table = terminal.format_table(format_score_table(evaluation))
    lines = [
        *table.split("\n"),
        *(describe_results(evaluation) if len(evaluation.scores) > 1 else ()),
        *(f"* {note}" for note in format_diagnostics(evaluation.diagnostics)),
        f"report: {os.path.relpath(report_path)}",
    ]
    return "\n  ".join([format_evaluation_title(evaluation), *lines])
