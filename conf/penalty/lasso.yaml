# L1 penalty: sets small slopes to exactly zero.
name: lasso
strength: auto  # a number, or auto to select by cross-validation
