# @package _global_
# A saved sweep: slopelab run preset=alpha_by_encoding
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      alpha: 0.001,0.01,0.1,0.3,1,1.9,2.5
      encoding: timestamp,elapsed,ordinal,extraction,periodic
