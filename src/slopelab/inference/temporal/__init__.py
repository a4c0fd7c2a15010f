"""Inference on dated rows, with the residuals modelled as a Gaussian process plus white noise."""
