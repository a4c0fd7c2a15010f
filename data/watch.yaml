# Written by `dvc repro`: the files outside data/external/ that experiments read.
watch: {}
