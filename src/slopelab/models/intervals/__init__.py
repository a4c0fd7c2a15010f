"""The stored state of a model's uncertainty, and the prediction intervals computed from it."""
