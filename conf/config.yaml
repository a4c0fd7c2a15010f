# Every setting and its default. Override any of them on the command line
# (slopelab run alpha=0.3) or in an entry of params.yaml.
defaults:
  - _self_
  - dataset: aapl
  - encoding: elapsed
  - loss: squared
  - penalty: none
  - optimizer: batch
  - preset: null

split: null       # the first test date, or the fraction of rows to test on
degree: 1         # the highest power of each trend or numeric column
intercept: true
target: raw       # log fits the logarithm of y
scaling: auto     # auto, standard, minmax, whiten or none

alpha: auto       # the learning rate; auto takes it from the curvature
init: zeros       # zeros, ones, random, or a list such as [1, 5]
seed: 0           # for init=random and optimizer=sgd

stop:                       # the first rule to fire ends the descent
  tolerance: 1.0e-10        # distance from the optimum, dimensionless; 0 disables it
  cost: null                # cost below this
  cost_change: null         # change in cost below this
  step: null                # length of a step below this, in scaled coordinates
  max_iterations: 1000000

errors: auto      # the kind of standard error: auto, classical or robust

forecast: null    # an x to forecast; for dates, null means one step past the training rows
horizon: null     # the number of periods to forecast
holidays: null    # its calendar: a country (US), a subdivision (AU-VIC) or a market (NYSE)
trials: null      # with -m, run this many trials instead of the whole grid
tracking: mlflow  # or none
report: true      # false leaves out the figures and report.html
