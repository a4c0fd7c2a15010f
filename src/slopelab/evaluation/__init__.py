"""Evaluation of a fitted model: metrics, cross-validation, penalty selection and diagnostics."""
