"""Losses, penalties, fitted models and their prediction intervals."""
