import argparse
import os

from benchmarks import (
    features,
    files,
    forecasts,
    high_frequency,
    large,
    levels,
    library,
    pipeline,
    regression,
    serving,
    sweeps,
)
from benchmarks.timing import ENVIRONMENT

GROUPS = {
    "library": library.run_benchmarks,
    "regression": regression.run_benchmarks,
    "levels": levels.run_benchmarks,
    "features": features.run_benchmarks,
    "forecasts": forecasts.run_benchmarks,
    "everyday": high_frequency.run_benchmarks,
    "pipeline": pipeline.run_benchmarks,
    "files": files.run_benchmarks,
    "large": large.run_benchmarks,
    "serving": serving.run_benchmarks,
    "sweeps": sweeps.run_benchmarks,
    "long-sweeps": sweeps.run_long_benchmarks,
}

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
os.environ.update(ENVIRONMENT)
for name in parser.parse_args().groups or GROUPS:
    print(f"\n## {name}\n\n| work | slopelab | beside | peer | ratio | target |\n{'| --- ' * 6}|")
    # Each run needs a new store. A shared one would let a sweep skip its work as done before.
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    GROUPS[name]()
