"""Presentation of results as text, plots and HTML reports."""
