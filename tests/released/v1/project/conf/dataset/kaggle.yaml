# Kaggle's andonians/random-linear-regression, or your copy in data/external/kaggle/.
name: kaggle
offline: simulate  # with no files and no network: simulate, or fail
timeout: 30        # seconds for each attempt
