# Each entry is a set of overrides on conf/. A new entry is a new experiment.
# Quote dates, as in split: "2023-06-23". DVC rejects unquoted dates.
experiments:
  aapl: {dataset: aapl, encoding: timestamp, alpha: 0.1}
  kaggle: {dataset: kaggle, alpha: 0.1}
