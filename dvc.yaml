# The fetch, features, train and evaluate stages run once for each entry of params.yaml. `configure`
# writes a file of resolved settings for each, so changing a setting reruns only the affected stages.
vars:
  - data/watch.yaml

params:  # includes conf/ in `dvc params diff`
  - conf

stages:
  # Hashes the files that experiments read from outside data/external/. It exists only while
  # data/watch.yaml lists such a file.
  watch:
    foreach: ${watch}
    do:
      cmd: slopelab stage watch
      always_changed: true
      outs:
        - data/external/.watched:
            cache: false

  configure:
    cmd: slopelab stage configure
    params:
      - experiments
    deps:
      - conf
      - data/external
      - src/slopelab/config
      - src/slopelab/data
      - src/slopelab/datasets
      - src/slopelab/descent
      - src/slopelab/evaluation
      - src/slopelab/experiment
      - src/slopelab/features
      - src/slopelab/formula
      - src/slopelab/inference
      - src/slopelab/models
      - src/slopelab/pipeline
      - src/slopelab/readers
      - src/slopelab/settings
      - src/slopelab/storage
    outs:
      - data/settings

  fetch:
    foreach: ${experiments}
    do:
      cmd: slopelab stage fetch ${key}
      deps:
        - data/settings/${key}/fetch.json
        - src/slopelab/data
        - src/slopelab/datasets
        - src/slopelab/descent/settings.py
        - src/slopelab/diagnostics.py
        - src/slopelab/formula
        - src/slopelab/pipeline
        - src/slopelab/readers
        - src/slopelab/reporting/text/diagnostics
        - src/slopelab/reporting/text/hints.py
        - src/slopelab/reporting/text/numbers.py
        - src/slopelab/reporting/text/phrases.py
        - src/slopelab/settings
        - src/slopelab/storage
      outs:
        # `persist` retains downloaded rows for offline runs. It also disables the run cache, which
        # could otherwise restore the simulated fallback.
        - data/raw/${key}:
            persist: true

  features:
    foreach: ${experiments}
    do:
      cmd: slopelab stage features ${key}
      deps:
        - data/settings/${key}/features.json
        - data/raw/${key}
        - src/slopelab/data
        - src/slopelab/diagnostics.py
        - src/slopelab/evaluation
        - src/slopelab/experiment
        - src/slopelab/features
        - src/slopelab/forecasting
        - src/slopelab/formula
        - src/slopelab/pipeline
        - src/slopelab/reporting/text/diagnostics
        - src/slopelab/reporting/text/hints.py
        - src/slopelab/reporting/text/numbers.py
        - src/slopelab/reporting/text/phrases.py
        - src/slopelab/settings
        - src/slopelab/storage
      outs:
        - data/features/${key}.json

  train:
    foreach: ${experiments}
    do:
      cmd: slopelab stage train ${key}
      deps:
        - data/settings/${key}/train.json
        - data/raw/${key}
        - data/features/${key}.json
        - src/slopelab/config
        - src/slopelab/data
        - src/slopelab/descent
        - src/slopelab/diagnostics.py
        - src/slopelab/evaluation
        - src/slopelab/experiment
        - src/slopelab/features
        - src/slopelab/forecasting
        - src/slopelab/formula
        - src/slopelab/inference
        - src/slopelab/models
        - src/slopelab/pipeline
        - src/slopelab/reporting/text/convergence.py
        - src/slopelab/reporting/text/diagnostics
        - src/slopelab/reporting/text/hints.py
        - src/slopelab/reporting/text/numbers.py
        - src/slopelab/reporting/text/phrases.py
        - src/slopelab/settings
        - src/slopelab/storage
        - src/slopelab/tracking
      outs:
        - results/${key}/model.json
        - results/${key}/training.json
      plots:
        - results/${key}/curve.csv:
            x: step
            y: cost
            template: .dvc/plots/log_log.json

  evaluate:
    foreach: ${experiments}
    do:
      cmd: slopelab stage evaluate ${key}
      deps:
        - data/settings/${key}/evaluate.json
        - data/raw/${key}
        - data/features/${key}.json
        - results/${key}/model.json
        - results/${key}/training.json
        - src/slopelab/config
        - src/slopelab/data
        - src/slopelab/descent
        - src/slopelab/diagnostics.py
        - src/slopelab/evaluation
        - src/slopelab/experiment
        - src/slopelab/features
        - src/slopelab/forecasting
        - src/slopelab/formula
        - src/slopelab/inference
        - src/slopelab/models
        - src/slopelab/pipeline
        - src/slopelab/reporting
        - src/slopelab/settings
        - src/slopelab/storage
        - src/slopelab/tracking
      outs:
        - results/${key}/report.html
        - results/${key}/forecast.csv
        - results/${key}/metrics.json:
            cache: false
      metrics:
        - results/${key}/scores.json:
            cache: false
      plots:
        - results/${key}/figures
