"""A DVC stage that imports what the real one needs, opens the store, and does no work."""

import importlib
import sys
from pathlib import Path

stage, name = sys.argv[1:]
LIBRARIES = {
    "fetch": ["pandas", "yfinance" if name == "aapl" else "kagglehub"],
    "features": ["pandas"],
    "train": ["pandas", "hydra", "mlflow"],
    "evaluate": ["pandas", "mlflow", "matplotlib.figure"],
}
for library in LIBRARIES[stage]:
    importlib.import_module(library)
if "mlflow" in LIBRARIES[stage]:
    sys.modules["mlflow"].MlflowClient("sqlite:///mlflow.db").search_experiments()
Path(f"{stage}-{name}.out").write_text(stage)
