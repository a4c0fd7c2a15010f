"""Standard errors, prediction intervals, hypothesis tests and average effects of a fit."""
