"""`slopelab predict`: predictions and their intervals from a saved model."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

import numpy as np

from slopelab.api.references import load_reference
from slopelab.cli.parser import get_file_options
from slopelab.data.arrays import Array, take_rows
from slopelab.data.progress import track_progress
from slopelab.errors import SlopelabError
from slopelab.evaluation.diagnostics import diagnose_inputs
from slopelab.evaluation.overflow import require_no_overflow
from slopelab.models.protocol import IntervalKind, Model
from slopelab.readers.arrow import ArrowArray
from slopelab.readers.parsing.columns import ReadOptions
from slopelab.readers.prediction_inputs import (
    PredictionInputs,
    find_complete_rows,
    parse_argument_inputs,
    read_prediction_inputs,
)
from slopelab.reporting.text import terminal
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.reporting.text.numbers import format_number
from slopelab.storage import predictions
from slopelab.storage.models import SavedModel

MAX_TABLE_ROWS = 50  # longer output is printed as CSV
SIGNIFICANT_DIGITS = 9

# The input columns as unparsed text, and the columns of `predictions.RESULT_COLUMNS`.
type PredictionBlock = tuple[list[ArrowArray], list[Array]]


def run_command(args: Namespace) -> int:
    """Predict for `args.values` or the file `args.input`. Notes go to stderr."""
    saved = load_reference(args.model)
    model = saved.predictor
    if args.interval == "mean" and (reason := model.explain_missing_mean_interval()):
        raise SlopelabError(f"There is no interval for the mean, {reason}.")
    inputs = _read_inputs(model, args)
    header = predictions.build_prediction_header(inputs.names)
    notes = format_diagnostics(inputs.diagnostics)
    if args.output:
        input_paths = [args.input] if args.input else []
        predictions.check_destination(args.output, header, args.force, input_paths)
    blocks = _iter_prediction_blocks(model, inputs, args.level, args.interval)
    if args.output or len(inputs) > MAX_TABLE_ROWS:
        with predictions.open_output(args.output) as sink:
            predictions.write_predictions(sink, header, blocks)
        if args.output:
            notes.append(f"Wrote {len(inputs):,} rows to {args.output}.")
    else:
        terminal.print_result(terminal.format_table([header, *_iter_table_rows(blocks)]))
    range_notes = format_diagnostics(diagnose_inputs(model, inputs.drop_incomplete_rows()))
    description = _describe_model(saved, args.level, args.interval)
    terminal.log_message("\n".join([description, *range_notes, *notes]))
    return 0


def _read_inputs(model: Model, args: Namespace) -> PredictionInputs:
    if (args.values and args.input) or (model.inputs and not args.values and not args.input):
        raise SlopelabError("Give either input values, such as 2023-06-26, or --input FILE.")
    file_options = get_file_options(args)
    column_names = file_options.pop("x", ())
    read_options = ReadOptions(**file_options)
    if args.input:
        return read_prediction_inputs(args.input, model, column_names, read_options)
    return parse_argument_inputs(args.values, model, read_options)


def _iter_prediction_blocks(
    model: Model, inputs: PredictionInputs, level: float, kind: IntervalKind
) -> Iterator[PredictionBlock]:
    """Yield every input row. Results are NaN for incomplete rows and for infinite bounds."""
    with track_progress("predicting", len(inputs), "row") as advance_progress:
        for text_columns, x in inputs.iter_blocks():
            is_complete = find_complete_rows(x)
            complete_rows = take_rows(x, is_complete)
            results = np.full((len(predictions.RESULT_COLUMNS), len(is_complete)), np.nan)
            results[:, is_complete] = model.predict_with_interval(complete_rows, level, kind)
            require_no_overflow(model, complete_rows, results[0, is_complete])
            results[np.isinf(results)] = np.nan
            yield text_columns, list(results)
            advance_progress(len(is_complete))


def _iter_table_rows(blocks: Iterable[PredictionBlock]) -> Iterator[tuple[str, ...]]:
    thousands_separator = "," if sys.stdout.isatty() else ""  # scripts need parseable numbers

    def format_result(value: float) -> str:
        return format_number(value, SIGNIFICANT_DIGITS).replace(",", thousands_separator)

    for text_columns, result_columns in blocks:
        columns = [
            [" ".join((cell or "").split()) for cell in column.to_pylist()]
            for column in text_columns
        ]
        columns += [[format_result(value) for value in column] for column in result_columns]
        yield from zip(*columns, strict=True)


def _describe_model(saved: SavedModel, level: float, kind: IntervalKind) -> str:
    description = (
        f"{saved.predictor.target_name} from {saved.title} (dataset {saved.dataset}), "
        f"with {100 * level:g}% intervals{' for the mean' if kind == 'mean' else ''}."
    )
    if forecaster := saved.forecaster:
        origin = forecaster.format_time(forecaster.fitted.origin_timestamps.max())
        description += f" These are forecasts from the history up to {origin}."
    elif saved.status != "converged":
        description += f" The descent had not converged ({saved.status})."
    return description
