"""`slopelab predict` and the MLflow model, beside statsmodels and a plain pyfunc."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

import pandas as pd
import psutil
import statsmodels.api as sm

from benchmarks.files import write_rows
from benchmarks.timing import (
    PEER_DIRECTORY,
    create_temporary_directory,
    print_comparison,
    time_command,
    time_function,
)


@contextmanager
def serve_model(uri: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    argv = f"mlflow models serve --env-manager local --host 127.0.0.1 --port {port} -m".split()
    server = psutil.Popen([*argv, uri], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for _ in range(300):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()


def run_benchmarks() -> None:
    import mlflow

    with create_temporary_directory() as directory, chdir(directory):
        train = pd.read_csv(write_rows(Path("train.csv"), 1000, "numbers"))
        result = json.loads(
            subprocess.check_output(["slopelab", "run", "train.csv", "--y=y", "--json"])
        )
        ols = sm.OLS(train.y, sm.add_constant(train.x)).fit()
        ols.save("ols.pickle")
        for rows in (10, 10**6):
            inputs = write_rows(Path("inputs.csv"), rows, "numbers")
            argv = "slopelab", "predict", result["model"], "--input", inputs, "--output", "a.csv"
            peer = sys.executable, PEER_DIRECTORY / "predict_file.py", "ols.pickle", inputs, "b.csv"
            slopelab_time, peer_time = (
                time_command(*argv, cwd=directory, repeat=3),
                time_command(*peer, cwd=directory, repeat=3),
            )
            print_comparison(
                f"`slopelab predict`, {rows:,} rows", slopelab_time, "statsmodels script", peer_time
            )

        mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
        parameters = {
            "intercept": ols.params["const"],
            "slope": ols.params["x"],
            "noise": ols.scale,
        }
        parameters |= {"rows": len(train), "mean": train.x.mean(), "variance": train.x.var(ddof=0)}
        mlflow.pyfunc.save_model(
            "line",
            python_model=str(PEER_DIRECTORY / "plain_pyfunc.py"),
            model_config={key: float(value) for key, value in parameters.items()},
            signature=mlflow.models.infer_signature(train[["x"]]),
            pip_requirements=[],
        )
        uris = f"runs:/{result['run_id']}/model", "line"
        frame = train[["x"]].sample(10**5, replace=True, random_state=0)
        body = json.dumps({"dataframe_split": frame.to_dict("split", index=False)}).encode()
        with serve_model(uris[0]) as slopelab_url, serve_model(uris[1]) as peer_url:
            headers = {"Content-Type": "application/json"}
            requests = (Request(url, body, headers) for url in (slopelab_url, peer_url))
            slopelab_time, peer_time = (
                time_function(lambda request=request: urlopen(request).read())
                for request in requests
            )
        print_comparison("served model, 100,000 rows", slopelab_time, "plain pyfunc", peer_time, 1)
