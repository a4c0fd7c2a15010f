"""Writing a sweep's files: sweep.json, ranking.csv, models.csv and the reports."""

import os
from pathlib import Path

from slopelab import experiment
from slopelab.config.composer import ConfigComposer, translate_config_errors
from slopelab.config.load_context import list_local_inputs
from slopelab.descent.hints import has_exact_stability_limit
from slopelab.experiment.settings import SETTING_KEYS
from slopelab.reporting import output
from slopelab.reporting.text.markdown import format_code_span
from slopelab.reporting.text.run_summary import format_title
from slopelab.storage import atomic, documents
from slopelab.storage.csv_text import format_csv, read_header
from slopelab.storage.overwrite_checks import (
    check_safe_to_overwrite,
    is_generated_report,
    make_document_check,
)
from slopelab.storage.provenance import get_current_user, read_git_state
from slopelab.storage.run_directory import RunDirectory, save_evaluation
from slopelab.storage.run_paths import allocate_run_path
from slopelab.storage.sweeps import (
    LINK_COLUMNS,
    MODEL_TABLE_FILE,
    MODEL_TABLE_HEADER,
    RANKING_FILE,
    REPORT_FILE,
    RESULT_COLUMNS,
    SWEEP_FILE,
    SweepRecord,
)
from slopelab.sweep.leaderboard import Leaderboard
from slopelab.sweep.model_table import build_model_table
from slopelab.sweep.trials import is_descent_key

MAX_PLOTTED_CURVES = 40

type TrialLinks = tuple[str | None, str | None, str]  # the run id, run URL and relative directory


class SweepOutput:
    """The record and the output directory of one ranking.

    Parameters
    ----------
    leaderboard : Leaderboard
    command : str
        The command line that reproduces the sweep.
    output_directory : str or None
        The value of hydra.sweep.dir; by default a directory under runs/ is used.
    has_siblings : bool
        Whether the command has other rankings, in which case each gets a subdirectory.
    """

    def __init__(
        self,
        leaderboard: Leaderboard,
        command: str,
        output_directory: str | None,
        has_siblings: bool,
    ) -> None:
        group = leaderboard.trial_group
        self.leaderboard = leaderboard
        self.record = _build_sweep_record(leaderboard, command)
        self._has_custom_directory = output_directory is not None
        self._has_report = any(
            trial.config.output.report for trial, _ in leaderboard.ranked_trials[:1]
        )
        self._model_table = build_model_table(leaderboard)
        dataset = group.dataset.metadata
        self.directory = allocate_run_path(group.root, dataset, f"sweep-{self.record.key[:8]}")
        if output_directory:
            directory = Path(output_directory)
            if has_siblings:
                directory /= self.directory.name
            self._check_overwritable(directory)
            self.directory = allocate_run_path(group.root, dataset, "", str(directory))

    def save_record(self) -> None:
        """Write sweep.json."""
        documents.save_document(self.directory / SWEEP_FILE, self.record)

    def write_winner_files(self) -> None:
        """Write the winner's forecast and report, which the trials' jobs do not produce."""
        winner = self.leaderboard.winner
        if winner is None:
            return
        needs_report = self._has_report and not winner.directory.report_file.exists()
        if not (winner.config.settings.forecast.horizon or needs_report):
            return
        prepared_data = self.leaderboard.trial_group.get_prepared_data(winner)
        record = winner.directory.load_training_record()
        run = experiment.resume_run(prepared_data, winner.config.settings, record)
        save_evaluation(winner.directory, run)
        if self._has_report:
            output.render_run_report(winner.directory, run, winner.metadata.command)

    def write_summary_files(self, composer: ConfigComposer, sweep_url: str | None) -> None:
        """Write the ranking, the table of models and the report, with links to the trials' runs."""
        copies = self._copy_trial_directories(composer) if self._has_custom_directory else {}
        links: list[TrialLinks] = []
        for trial, _ in self.leaderboard.ranked_trials:
            trial_directory = copies.get(trial.metadata.identity, trial.directory.path)
            relative_path = Path(os.path.relpath(trial_directory, self.directory)).as_posix()
            links.append((trial.run_id, trial.run_url, relative_path))
        rows = zip(self.leaderboard.build_table(), [LINK_COLUMNS, *links], strict=True)
        ranking = format_csv([*row, *row_links] for row, row_links in rows)
        atomic.write_file(self.directory / RANKING_FILE, ranking)

        model_table_path = self.directory / MODEL_TABLE_FILE
        if self._model_table:
            atomic.write_file(model_table_path, format_csv(self._model_table.build_csv_rows()))
        else:  # a custom directory may hold an earlier sweep's
            model_table_path.unlink(missing_ok=True)
        if self._has_report:
            self._write_report(links, sweep_url)

    def _check_overwritable(self, directory: Path) -> None:
        """Raise if a summary file in `directory` is not the output of an earlier sweep."""
        checks = {
            directory / RANKING_FILE: self._is_generated_ranking,
            directory / MODEL_TABLE_FILE: _is_generated_model_table,
            directory / REPORT_FILE: is_generated_report,
            directory / SWEEP_FILE: make_document_check(SweepRecord),
        }
        ranked_trials = self.leaderboard.ranked_trials
        inputs = list_local_inputs(ranked_trials[0][0].config) if ranked_trials else []
        check_safe_to_overwrite(checks, inputs)

    def _is_generated_ranking(self, path: Path) -> bool:
        """Return whether the CSV has only settings and results, followed by the link columns."""
        header = read_header(path)
        known_names = {*RESULT_COLUMNS, *self.leaderboard.trial_group.swept_keys}
        setting_groups = (*SETTING_KEYS, "dataset", "preset")
        return tuple(header[-len(LINK_COLUMNS) :]) == LINK_COLUMNS and all(
            name in known_names or name.partition(".")[0] in setting_groups
            for name in header[: -len(LINK_COLUMNS)]
        )

    def _copy_trial_directories(self, composer: ConfigComposer) -> dict[str, Path]:
        """Copy each trial to its hydra.sweep.subdir, and return those paths by identity.

        The originals remain as the cache for later sweeps.
        """
        group = self.leaderboard.trial_group
        copies = {}
        for job_number, (identity, trial) in enumerate(group.trials.items()):
            if not trial.outcome:
                continue
            overrides = trial.config.overrides
            with translate_config_errors():
                subdirectory = composer.get_hydra_options(overrides).resolve_option(
                    "sweep.subdir", composer.compose_values(overrides), overrides, job_number
                )
            copy = RunDirectory(self.directory / subdirectory)
            forecast_dataset = (
                group.dataset.metadata if trial.config.settings.forecast.horizon else None
            )
            copy.check_overwritable(forecast_dataset, list_local_inputs(trial.config))
            copy.delete_files()
            for source, target in zip(trial.directory.list_files(), copy.list_files(), strict=True):
                if source.exists() and source != trial.directory.metadata_file:
                    atomic.write_file(target, source.read_bytes())
            copies[identity] = copy.path
        return copies

    def _write_report(self, links: list[TrialLinks], sweep_url: str | None) -> None:
        from slopelab.reporting.html.sweep_report import PlottedTrial, write_sweep_report

        leaderboard, model_table = self.leaderboard, self._model_table
        group, ranked_trials = leaderboard.trial_group, leaderboard.ranked_trials
        plotted_trials = []
        for trial, outcome in ranked_trials:
            key = outcome.get_ranking_key(leaderboard.metric_name)
            test = leaderboard.paired_tests.get(trial.metadata.identity)
            plotted_trials.append(
                PlottedTrial(
                    group.get_swept_overrides(trial.config),
                    trial.config.settings.descent.optimizer.name,
                    outcome.alpha,
                    outcome.stable_alpha,
                    key.status,
                    key.iterations,
                    key.score if key.is_eligible else None,
                    train_score=getattr(outcome.scores, f"train_{leaderboard.metric_name}"),
                    backtest_mae=key.backtest_mae if key.is_eligible else None,
                    margin=test.margin if test and not test.is_negligible else None,
                    has_exact_limit=has_exact_stability_limit(trial.metadata.config),
                    is_simplest=trial is leaderboard.simplest,
                )
            )
        stride = (len(ranked_trials) - 1) // MAX_PLOTTED_CURVES + 1
        curves = [
            (plotted_trial, trial.directory.load_training_record().trace.history)
            for plotted_trial, (trial, _) in zip(
                plotted_trials[::stride], ranked_trials[::stride], strict=True
            )
        ]
        write_sweep_report(
            self.directory / REPORT_FILE,
            plotted_trials,
            curves,
            leaderboard.format_text_table(),
            metric_name=leaderboard.metric_name,
            links=links,
            sweep_url=sweep_url,
            varies_model=any(not is_descent_key(key) for key in group.swept_keys),
            varies_descent=any(map(is_descent_key, group.swept_keys)),
            model_rows=model_table.format_text_rows() if model_table else (),
            model_legend=model_table.format_legend() if model_table else (),
            model_caption=model_table.describe_content() if model_table else "",
            noise_sentences=leaderboard.describe_noise(),
            title=f"Sweep on {format_title(group.dataset.metadata)}",
            headline=leaderboard.describe_winner(),
            notes=leaderboard.collect_diagnostics(),
            params_entry=leaderboard.format_params_entry(),
            command=self.record.command,
            data_hash=group.dataset.metadata.hash,
        )


def _is_generated_model_table(path: Path) -> bool:
    """Return whether the CSV has the table's first columns, and then only trials' names."""
    header = read_header(path)
    names = header[len(MODEL_TABLE_HEADER) :]
    return tuple(header[: len(MODEL_TABLE_HEADER)]) == MODEL_TABLE_HEADER and all(
        "=" in name for name in names
    )


def _build_sweep_record(leaderboard: Leaderboard, command: str) -> SweepRecord:
    group = leaderboard.trial_group
    # The parent run's params are the winner's and are immutable, so a tie that another
    # order of the trials resolves differently needs another parent.
    winner_identity = leaderboard.winner.metadata.identity if leaderboard.winner else None
    key = documents.compute_fingerprint(sorted(group.trials), winner_identity)[:16]
    swept_keys = ", ".join(group.swept_keys) or "nothing"
    sentences = (
        leaderboard.describe_winner(format_code_span),
        *leaderboard.describe_noise(format_code_span),
    )
    return SweepRecord(
        key=key,
        name=f"sweep {key[:8]}: {group.title} by {swept_keys}",
        command=command,
        git=read_git_state(group.root),
        user=get_current_user(),
        trial_identities=[trial.metadata.identity for trial, _ in leaderboard.ranked_trials],
        has_winner=leaderboard.winner is not None,
        description="\n\n".join(sentences),
        ranks_within_noise=tuple(
            rank
            for rank, (trial, _) in enumerate(leaderboard.ranked_trials, 1)
            if leaderboard.is_within_noise(trial)
        ),
    )
