# L2 penalty: shrinks every slope.
name: ridge
strength: auto  # a number, or auto to select by cross-validation
