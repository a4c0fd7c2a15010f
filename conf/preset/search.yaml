# @package _global_
# A saved adaptive search: slopelab run preset=search
trials: 40
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      alpha: tag(log, interval(1e-3, 2))
      optimizer: batch,momentum,adam
      encoding: glob(*)
