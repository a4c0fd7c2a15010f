"""Executing jobs, in this process or through one of Hydra's launchers."""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from slopelab.config.composer import ENTRY_POINT, ConfigComposer, translate_config_errors
from slopelab.experiment.workers import start_pool
from slopelab.sweep.job import Job, JobResult, describe_failure, run_job
from slopelab.sweep.local_ray import has_cluster_address, needs_local_ray, restrict_ray_to_loopback

type JobLauncher = Callable[[Sequence[Job]], Iterator[JobResult | str]]

# Hydra spends about 0.1 s on each of its jobs, so each executes a batch of trials. Results are
# returned after each launch, which bounds the memory and the work that a kill can lose.
BATCHES_PER_LAUNCH = 16
MAX_BATCH_SIZE = 32
NO_LOGGING_OVERRIDES = [
    "hydra/hydra_logging=none",
    "hydra/job_logging=none",
    "hydra.output_subdir=null",
]


@contextmanager
def open_launcher(composer: ConfigComposer, overrides: Mapping[str, Any]) -> Iterator[JobLauncher]:
    """Yield a function that executes jobs with the configured launcher, preserving their order."""
    if composer.get_hydra_options(overrides).launcher == "basic":
        yield partial(map, run_job)
        return
    with tempfile.TemporaryDirectory() as temporary_directory:  # Hydra requires job directories
        hydra_overrides = [
            *composer.get_group_overrides(overrides),
            *NO_LOGGING_OVERRIDES,
            f"hydra.sweep.dir='{temporary_directory}'",
            "hydra.sweep.subdir=${hydra.job.num}",
        ]
        with translate_config_errors():
            config = compose(ENTRY_POINT, hydra_overrides, return_hydra_config=True)
        launcher_config = config.hydra.launcher
        if has_cluster_address(launcher_config):
            # Hydra's launcher would set a default size, which an existing cluster rejects.
            OmegaConf.update(launcher_config, "ray.init.object_store_memory", None, force_add=True)
        yield partial(_launch_with_hydra, config, Path(temporary_directory))


def _launch_with_hydra(
    config: DictConfig, temporary_directory: Path, jobs: Sequence[Job]
) -> Iterator[JobResult | str]:
    if not jobs:
        return
    batch_size = min(math.ceil(len(jobs) / BATCHES_PER_LAUNCH), MAX_BATCH_SIZE)
    batches = list(batched(jobs, batch_size, strict=False))
    is_local_ray = needs_local_ray(config.hydra.launcher)
    for launch_batches in batched(batches, BATCHES_PER_LAUNCH, strict=False):
        environment = (
            restrict_ray_to_loopback(temporary_directory) if is_local_ray else nullcontext()
        )
        with environment, redirect_stdout(sys.stderr):  # stdout is reserved for the results
            results = _launch_batches(config, launch_batches)
        yield from results


def _launch_batches(config: DictConfig, batches: Sequence[Sequence[Job]]) -> list[JobResult | str]:
    """Execute each batch as one Hydra job, and return the results of all trials in order."""
    context = HydraContext(GlobalHydra.instance().config_loader(), Callback())  # type: ignore[arg-type]
    launcher = Plugins.instance().instantiate_launcher(
        context, partial(_run_batch, batches), config
    )
    try:
        if "n_jobs" in config.hydra.launcher:
            from joblib import Parallel

            start_pool(Parallel(config.hydra.launcher.n_jobs, max_nbytes=None))
        job_overrides = [[f"+batch_index={index}"] for index in range(len(batches))]
        job_returns = launcher.launch(job_overrides, 0)
        return [result for job_return in job_returns for result in job_return.return_value]
    except Exception as error:  # a worker died, or the cluster is unreachable
        cause = describe_failure(error).partition("\n")[0]
        return [f"The launcher failed ({cause})." for batch in batches for _ in batch]


def _run_batch(batches: Sequence[Sequence[Job]], config: DictConfig) -> list[JobResult | str]:
    return [run_job(job) for job in batches[config.batch_index]]
