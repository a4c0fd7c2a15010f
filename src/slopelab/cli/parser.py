"""The argument parsers and help texts.

Each subparser sets `handler` to the "module:function" name of its implementation, which takes the
parsed arguments and returns the exit status. `main` imports only the selected handler, so `--help`
loads no heavy library.
"""

from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any

from slopelab import __version__
from slopelab.storage.project import DEFAULT_PORT

STAGES = ("version", "watch", "configure", "fetch", "features", "train", "evaluate")
# The options that correspond to settings of `dataset=file`.
FILE_OPTIONS = (
    "x",
    "y",
    "formula",
    "test",
    "where",
    "by",
    "weights",
    "cluster",
    "missing",
    "decimal",
    "date_order",
    "sheet",
    "charset",
)
INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")

RUN_HELP = """\
examples:
  slopelab run dataset=kaggle alpha=0.3
  slopelab run preset=article
  slopelab run -m alpha=0.01,0.1,1 encoding=timestamp,periodic
  slopelab run -m 'alpha=tag(log,interval(1e-3,2))' encoding=timestamp,periodic trials=40
  slopelab run prices.csv --x Date --y Close degree=2
  slopelab run -m --entry aapl degree=1,2

settings (conf/config.yaml lists all of them, with their defaults):
  dataset    aapl, kaggle, simulated, book, toy, yahoo, file
  encoding   elapsed, timestamp, ordinal, extraction, periodic, seasonal
  scaling    auto, standard, minmax, whiten, none
  alpha      the learning rate: a number, or auto
  optimizer  batch, momentum, adam, sgd
  loss       squared, huber, quantile, logistic, poisson, gamma
  penalty    none, ridge, lasso, elastic_net
  target     raw, log
  preset     book, article, alpha_by_encoding, search
  errors     auto, classical, robust
  degree, intercept, init, seed, split, forecast, horizon, holidays, stop.max_iterations,
  stop.tolerance, stop.cost, stop.cost_change, stop.step, tracking=none, report=false
"""


class StoreOnceAction(Action):
    """An action that rejects a second, different value.

    Similar options are repeatable, so argparse's silent "last value wins" would mislead.
    """

    def __call__(
        self, parser: ArgumentParser, args: Namespace, value: Any, option_string: Any = None
    ) -> None:
        if getattr(args, self.dest) not in (None, value):
            parser.exit(2, f"error: --{self.dest} is given twice. It accepts one value.\n")
        setattr(args, self.dest, value)


def build_parser() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """Return the main parser, and the subparser of each command by name."""
    parser = ArgumentParser("slopelab", description="Linear regression by gradient descent.")
    parser.add_argument("--version", action="version", version=f"slopelab {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add_command(name: str, summary: str, **options: Any) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, **options)
        subparser.set_defaults(handler=f"slopelab.cli.{name}:run_command")
        return subparser

    run = add_command(
        "run",
        "fetch, fit, evaluate and log one run, or a sweep",
        epilog=RUN_HELP,
        formatter_class=RawDescriptionHelpFormatter,
    )
    _add_run_arguments(run)
    _add_hydra_options(run)

    forecast = add_command("forecast", "forecast the time series in a file")
    _add_forecast_arguments(forecast)

    predict = add_command("predict", "predict from a saved model, with intervals")
    predict.add_argument(
        "model", help="a model.json, its directory, runs:/ID/model or models:/NAME@ALIAS"
    )
    predict.add_argument("values", nargs="*", help="input rows: dates or numbers, a,b for two")
    predict.add_argument("--input", type=Path, metavar="FILE", help="a file of input rows")
    _add_output_options(predict)
    _add_reading_options(predict)

    evaluate = add_command("evaluate", "score saved models on new labelled rows")
    _add_evaluate_arguments(evaluate)

    ui = add_command("ui", "start MLflow's UI on the project's tracking store")
    ui.add_argument("--port", type=int, help=f"default: the last port used, or {DEFAULT_PORT}")

    rerun = add_command("rerun", "repeat a run from its MLflow record, and verify the metrics")
    rerun.add_argument("run_id", metavar="RUN_ID")
    _add_json_option(rerun)

    register = add_command("register", "add a run's model to MLflow's model registry")
    register.add_argument("run", metavar="DIRECTORY | RUN_ID", help="such as results/sales")
    register.add_argument("model_reference", metavar="NAME@ALIAS")

    compare = add_command("compare", "compare the results with a git revision's, as Markdown")
    compare.add_argument(
        "revision",
        nargs="?",
        default="HEAD",
        help="a git revision or DVC experiment (default HEAD)",
    )

    init = add_command("init", "create a DVC project")
    init.add_argument("directory", type=Path)
    init.add_argument("--upgrade", action="store_true", help="update a project's dvc.yaml")

    add_command("sync", "log to MLflow the stored results that it lacks")

    stage = add_command("stage", "run one pipeline stage (called by dvc.yaml)")
    stage.add_argument("stage", choices=STAGES)
    stage.add_argument("name", nargs="?", help="an entry of params.yaml")
    return parser, subparsers.choices


def get_file_options(args: Namespace) -> dict[str, Any]:
    """Return the FILE_OPTIONS that were passed, as settings of `dataset=file`."""
    values = {name: getattr(args, name, None) for name in FILE_OPTIONS}
    options = {name: value for name, value in values.items() if value is not None}
    if len(options.get("by", ())) == 1:  # a scalar, as in a config file, so identities match
        options["by"] = options["by"][0]
    return options


def _add_run_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("arguments", nargs="*", metavar="FILE | key=value", help="a data file, and overrides")
    add("-m", "--multirun", action="store_true", help="sweep over key=a,b,c")
    add("--entry", action=StoreOnceAction, metavar="NAME", help="start from a params.yaml entry")
    _add_json_option(parser)
    _add_selection_options(parser)
    add("--formula", action="append", help="such as 'log(y) ~ a*b + C(id)'; repeatable with -m")
    add("--weights", action=StoreOnceAction, metavar="COLUMN", help="the sample weights")
    add("--cluster", action=StoreOnceAction, metavar="COLUMN", help="cluster the standard errors")
    add("--test", action=StoreOnceAction, metavar="FILE", help="a file with the test set")
    _add_reading_options(parser)


def _add_hydra_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("Hydra's flags").add_argument
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="print the config instead of running")
    add("-p", "--package", metavar="KEY", help="with --cfg, print only this node")
    add("--resolve", action="store_true", help="with --cfg, resolve interpolations")
    add(
        "-i",
        "--info",
        nargs="?",
        const="all",
        choices=INFO_TOPICS,
        help="print composition details",
    )
    add("-cd", "--config-dir", type=Path, metavar="DIR", help="prepend to the config search path")
    add("-cn", "--config-name", default="config", metavar="NAME", help="the primary config")
    add(
        "-sc",
        "--shell-completion",
        action="store_const",
        dest="handler",
        const="slopelab.cli.completion:run_command",
        help="with install=bash, zsh or fish, print a completion script",
    )


def _add_forecast_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
    add(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="tracking=none skips MLflow; hydra.run.dir=DIRECTORY sets the result directory",
    )
    add("--horizon", type=int, required=True, metavar="N", help="the number of periods to forecast")
    add(
        "--regressor",
        action="append",
        default=[],
        metavar="COLUMN",
        help="an exogenous input, with future values in the rows where y is blank; repeatable",
    )
    add(
        "--holidays",
        action=StoreOnceAction,
        metavar="CODE",
        help="a holiday calendar, such as US, AU-VIC or NYSE",
    )
    _add_json_option(parser)
    _add_selection_options(parser)
    _add_output_options(parser)
    _add_reading_options(parser)


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="as for predict; the first is the baseline")
    add("--input", type=Path, required=True, metavar="FILE", help="the rows, with their target")
    add("--require-better", action="store_true", help="exit with 1 unless the last model is better")
    _add_json_option(parser)
    add("--y", action=StoreOnceAction, metavar="COLUMN", help="the target, if it is renamed")
    add("--where", action="append", metavar="CONDITION", help="a row filter; repeatable")
    add("--weights", action=StoreOnceAction, metavar="COLUMN", help="default: as in training")
    add("--cluster", action=StoreOnceAction, metavar="COLUMN", help="default: as in training")
    _add_parsing_options(parser)


def _add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def _add_selection_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--y", action=StoreOnceAction, metavar="COLUMN", help="the target column")
    add(
        "--where",
        action="append",
        metavar="CONDITION",
        help="a row filter, such as region=North; repeatable",
    )
    add("--by", action="append", metavar="COLUMN", help="fit each group separately; repeatable")


def _add_output_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=Path, metavar="CSV", help="the output file")
    add("--force", action="store_true", help="allow --output to overwrite any file")
    add("--level", type=float, default=0.95, help="the confidence level (default 0.95)")
    add(
        "--interval",
        choices=["observation", "mean"],
        default="observation",
        help="what the interval covers: a new observation (default) or the mean",
    )


def _add_reading_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--x",
        action="append",
        metavar="COLUMN",
        help="an input column, by name or position, or Year+Month; repeatable",
    )
    _add_parsing_options(parser)


def _add_parsing_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--missing", action="append", metavar="VALUE", help="a missing-value marker; repeatable")
    add("--decimal", choices=("point", "comma"), help="the decimal separator, for 1,234")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="the field order, for 01/02/2024")
    add("--sheet", action=StoreOnceAction, metavar="NAME", help="the sheet of a workbook")
    add(
        "--charset",
        action=StoreOnceAction,
        metavar="NAME",
        help="the encoding of a text file, such as windows-1251",
    )
