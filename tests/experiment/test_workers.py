"""Signal handling, nesting and error propagation in worker processes."""

import multiprocessing

import pytest

from slopelab.experiment import workers
from tests.support import run_shell

pytestmark = pytest.mark.slow

SIGNAL_SCRIPT = """
import signal
from slopelab.experiment import workers
from slopelab.tracking.process import start_logging_process

def receives_sigint(_=None):
    return signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])

if __name__ == "__main__":
    with start_logging_process(int) as logger:
        print(logger.submit(receives_sigint).result())
    workers.PROBE_SECONDS = workers.MIN_PARALLEL_SECONDS = 0
    *_, last = workers.map_in_workers(receives_sigint, range(9), is_portable=True)
    print(last, receives_sigint())
"""


def test_start_workers_blocks_sigint_in_children_only(tmp_path):
    (tmp_path / "start.py").write_text(SIGNAL_SCRIPT)
    assert run_shell("python start.py", tmp_path, cold_start=True).split() == [
        "False",
        "False",
        "True",
    ]


GENERATOR_SCRIPT = """
import time
from joblib import Parallel, delayed
from slopelab.experiment import workers

workers.PROBE_SECONDS = workers.MIN_PARALLEL_SECONDS = 0
tasks = (delayed(time.sleep)(0.01) for _ in range(40))
for index, _ in enumerate(Parallel(2, return_as="generator")(tasks)):
    if index == 0:
        print(sum(workers.map_in_workers(abs, range(9), is_portable=True)))
print(index)
"""


def test_map_in_workers_completes_inside_a_joblib_generator(tmp_path):
    (tmp_path / "nested.py").write_text(GENERATOR_SCRIPT)
    assert run_shell("python nested.py", tmp_path, cold_start=True).split() == ["36", "39"]


def test_map_in_workers_raises_a_worker_exception_and_stops_its_workers(monkeypatch):
    monkeypatch.setattr(workers, "PROBE_SECONDS", 0)
    monkeypatch.setattr(workers, "MIN_PARALLEL_SECONDS", 0)
    children = set(multiprocessing.active_children())
    with pytest.raises(ValueError, match="invalid literal"):
        list(workers.map_in_workers(int, [*"1234x", *"5" * 500], is_portable=True))
    assert set(multiprocessing.active_children()) <= children
