# A weighted sum of the L1 and L2 penalties.
name: elastic_net
strength: auto  # a number, or auto to select by cross-validation
l1_ratio: 0.5   # the L1 fraction
