# @package _global_
# The article's run. Its stop rule fires before the intercept has converged.
defaults:
  - override /dataset: kaggle

scaling: none
alpha: 1.0e-4
init: zeros
stop:
  cost_change: 2.5e-7
