"""Running a sweep: execute the trials that are not on disk, then rank and log all of them."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from tqdm import tqdm

from slopelab.config.composer import ConfigComposer, translate_config_errors
from slopelab.config.load_context import build_load_context
from slopelab.config.overrides import ParameterGrid
from slopelab.config.run_config import RunConfig
from slopelab.config.run_metadata import summarise_overrides
from slopelab.data.dataset import Dataset, hash_targets
from slopelab.errors import SlopelabError
from slopelab.reporting.text import terminal
from slopelab.settings.serialization import to_config
from slopelab.storage import documents
from slopelab.storage.project import find_project_root
from slopelab.storage.run_directory import build_json_entry
from slopelab.sweep.launchers import JobLauncher, open_launcher
from slopelab.sweep.leaderboard import Leaderboard, rank_trials
from slopelab.sweep.logger import SweepLogger
from slopelab.sweep.output import SweepOutput
from slopelab.sweep.summary import print_locations, print_ranking
from slopelab.sweep.trial_configs import compose_trial_config, compose_trial_configs
from slopelab.sweep.trial_names import FORMULA_KEY
from slopelab.sweep.trials import Trial, TrialGroup, compute_source_key

SEPARATE_RANKINGS_MESSAGE = (
    "There are several rankings, since trials are ranked together only if they predict the same y "
    "on the same rows and to the same horizon, and all with a date or all without."
)


class _RankingUnit(NamedTuple):
    """A trial group with its configurations."""

    trial_group: TrialGroup
    configs: list[RunConfig]
    has_siblings: bool  # whether the command has other groups


def run_sweep(composer: ConfigComposer, grid: ParameterGrid, command: str, as_json: bool) -> int:
    """Run a grid search or, with `trials`, an adaptive search. Return the exit code.

    A failed trial does not stop the others; all failures are reported at the end.
    """
    first_config = compose_trial_config(composer, grid, grid.first_point)
    trial_budget = first_config.output.trials
    exhaustive_grid = _select_exhaustive_grid(composer, grid, trial_budget)
    all_configs = compose_trial_configs(composer, grid, exhaustive_grid.iter_points())
    output_directory, title = _read_hydra_options(composer, grid, first_config)

    failures: list[str] = []
    json_entries: list[bytes] = []
    with (
        SweepLogger(all_configs, (trial_budget or 1) * len(all_configs)) as logger,
        open_launcher(composer, grid.first_point) as launch_jobs,
    ):
        units = _iter_ranking_units(all_configs, grid.swept_keys, title, failures)
        for group, configs, has_siblings in units:
            with group.acquire_lock():
                logger.connect(group.key)
                trials: Iterator[Trial]
                if trial_budget:
                    trial_count = trial_budget * len(configs)
                    trials = chain.from_iterable(
                        _run_adaptive_search(group, composer, grid, config, launch_jobs)
                        for config in configs
                    )
                else:
                    for config in configs:
                        group.add_trial(config)
                    trial_count = len(group.trials)
                    trials = group.run_pending_trials(launch_jobs)
                for _ in tqdm(
                    trials, "fitting", trial_count, leave=False, unit="run", disable=None
                ):
                    logger.check_connections()
                if group.cached_count:
                    terminal.log_message(
                        f"{group.cached_count:,} of {trial_count:,} runs were done before."
                    )

                leaderboard = rank_trials(group)
                output = SweepOutput(leaderboard, command, output_directory, has_siblings)
                if not as_json:
                    print_ranking(leaderboard)
                _save_and_log(output, logger, composer)

            if as_json:
                json_entries += map(documents.to_json, _iter_json_entries(leaderboard))
            else:
                print_locations(output, logger.sweep_url)
            for trial in group.trials.values():
                if trial.failure:
                    failures.append(f"{group.format_trial_name(trial.config)}: {trial.failure}")

    if as_json:
        terminal.print_json(b"[" + b",\n".join(json_entries) + b"]")
    for failure in failures:
        terminal.log_message(f"failed: {failure}")
    if failures:
        raise SlopelabError(f"{len(failures):,} of the runs failed, as listed. The rest are kept.")
    return 1 if logger.has_failed else 0


def _save_and_log(output: SweepOutput, logger: SweepLogger, composer: ConfigComposer) -> None:
    """Log the trials while the winner's report is written; then write the files that link them."""
    leaderboard, record = output.leaderboard, output.record
    output.save_record()  # first, so that `slopelab sync` can complete an interrupted logging
    logger.start_logging(leaderboard, record)
    output.write_winner_files()
    logger.wait_for_runs(leaderboard, record)
    output.write_summary_files(composer, logger.sweep_url)
    logger.attach_summary(record, output.directory)


def _read_hydra_options(
    composer: ConfigComposer, grid: ParameterGrid, first_config: RunConfig
) -> tuple[str | None, str | None]:
    """Return hydra.sweep.dir and hydra.job.name, or None for one that has its default."""
    options = composer.get_hydra_options(grid.first_point)
    overrides = first_config.overrides
    with translate_config_errors():
        values = composer.compose_values(overrides)
        output_directory = options.get_overridden_value("sweep.dir", values, overrides)
        title = options.get_overridden_value("job.name", values, overrides)
    if "sweep.subdir" in options.overridden_keys and output_directory is None:
        raise SlopelabError("hydra.sweep.subdir requires hydra.sweep.dir. Set that too.")
    return output_directory, title


def _is_data_key(key: str) -> bool:
    """Return whether the setting `key` determines the rows that are fitted or scored."""
    return key.partition(".")[0] in ("dataset", "split", "horizon")


def _select_exhaustive_grid(
    composer: ConfigComposer, grid: ParameterGrid, trial_budget: int | None
) -> ParameterGrid:
    """Return the part of `grid` that is enumerated.

    That is the whole grid for a grid search. An adaptive search enumerates only the data settings,
    and searches the other settings separately for each combination of those.
    """
    for key in grid.intervals:
        if not trial_budget or _is_data_key(key):
            hint = "List its values." if trial_budget else "Give trials=N to search it."
            raise SlopelabError(f"{key} is an interval, which has no grid. {hint}")
    if not trial_budget:
        return grid

    searched_keys = [key for key in grid.swept_keys if not _is_data_key(key)]
    if not searched_keys:
        raise SlopelabError("trials needs something to search, such as 'alpha=interval(0.01,2)'.")
    # Validate every value now, so that an invalid one cannot fail in the middle of the search.
    points = (grid.first_point | {key: value} for key in searched_keys for value in grid.axes[key])
    compose_trial_configs(composer, grid, points)
    return grid | ParameterGrid({key: grid.axes[key][:1] for key in searched_keys}, {})


def _run_adaptive_search(
    group: TrialGroup,
    composer: ConfigComposer,
    grid: ParameterGrid,
    base_config: RunConfig,
    launch_jobs: JobLauncher,
) -> Iterator[Trial]:
    """Yield the trials of a search in which the data settings are those of `base_config`."""
    from slopelab.sweep.search import TRIALS_PER_BATCH, AdaptiveSearch

    data_axes = {key: [value] for key, value in base_config.overrides.items() if _is_data_key(key)}
    search_space = grid | ParameterGrid(data_axes, {})
    descent_settings = base_config.settings.descent
    trial_budget = base_config.output.trials or 0
    search = AdaptiveSearch(search_space, descent_settings.seed, descent_settings.loss.needs_scale)
    for completed_count in range(0, trial_budget, TRIALS_PER_BATCH):
        # Always asking for a full batch makes a larger budget repeat a smaller one's trials.
        proposals = search.ask(TRIALS_PER_BATCH)[: trial_budget - completed_count]
        if not proposals:
            return
        trials = [
            group.add_trial(compose_trial_config(composer, grid, proposal))
            for proposal in proposals
        ]
        yield from group.run_pending_trials(launch_jobs)
        search.tell([trial.outcome for trial in trials])


def _group_by_source(configs: list[RunConfig]) -> list[list[RunConfig]]:
    """Group configurations whose dataset settings differ only in `x` or `formula`."""
    groups: dict[str, list[RunConfig]] = {}
    for config in configs:
        source = to_config(config.source) | {"x": None, "formula": None}
        groups.setdefault(str(source), []).append(config)
    return list(groups.values())


def _iter_ranking_units(
    all_configs: list[RunConfig], swept_keys: list[str], title: str | None, failures: list[str]
) -> Iterator[_RankingUnit]:
    """Load the datasets, and yield a unit for each distinct target, set of rows and split.

    If there are several datasets, one that cannot be loaded is appended to `failures`.
    """
    has_one_source = len({compute_source_key(config) for config in all_configs}) == 1
    source_groups = _group_by_source(all_configs)
    for configs in source_groups:
        datasets: dict[str, Dataset] = {}
        first_configs = {compute_source_key(config): config for config in reversed(configs)}
        for source_key, first_config in first_configs.items():
            try:
                datasets[source_key] = first_config.source.load(build_load_context(first_config))
            except SlopelabError as error:
                if has_one_source:
                    raise
                for config in configs:
                    if compute_source_key(config) == source_key:
                        overrides = config.overrides
                        swept = {key: overrides[key] for key in overrides if key in swept_keys}
                        failures.append(f"{summarise_overrides(swept)}: {error}")

        comparable_groups = _group_by_targets(configs, datasets)
        has_siblings = len(source_groups) > 1 or len(comparable_groups) > 1
        if has_siblings and configs is source_groups[0]:
            terminal.log_message(SEPARATE_RANKINGS_MESSAGE)
        for comparable_configs in comparable_groups:
            source_keys = [compute_source_key(config) for config in comparable_configs]
            group_datasets = {key: datasets[key] for key in source_keys}
            formulas = {str(config.overrides.get(FORMULA_KEY)) for config in comparable_configs}
            group = TrialGroup(find_project_root(), group_datasets, swept_keys, title, formulas)
            yield _RankingUnit(group, comparable_configs, has_siblings)


def _group_by_targets(
    configs: list[RunConfig], datasets: dict[str, Dataset]
) -> list[list[RunConfig]]:
    """Group the configurations that have a dataset by their targets, split and horizon."""
    target_hashes = {
        source_key: hash_targets(dataset) if len(datasets) > 1 else ""
        for source_key, dataset in datasets.items()
    }
    groups: dict[tuple[Any, ...], list[RunConfig]] = {}
    for config in configs:
        source_key = compute_source_key(config)
        if source_key in datasets:
            settings = config.settings
            group_key = (
                target_hashes[source_key],
                settings.features.split,
                settings.forecast.horizon,
            )
            groups.setdefault(group_key, []).append(config)
    return list(groups.values())


def _iter_json_entries(leaderboard: Leaderboard) -> Iterator[dict[str, Any]]:
    for rank, (trial, outcome) in enumerate(leaderboard.ranked_trials, 1):
        entry = build_json_entry(trial.directory, trial.directory.load_metrics(), trial.run_id)
        yield entry | {
            "rank": rank if outcome.cost_key.is_eligible else None,
            "winner": trial is leaderboard.winner,
            "within_noise": leaderboard.is_within_noise(trial),
            "simplest": trial is leaderboard.simplest,
            "settings": leaderboard.trial_group.get_swept_overrides(trial.config),
        }
