"""Parameter sweeps (`slopelab run -m`): grid search and adaptive search."""
