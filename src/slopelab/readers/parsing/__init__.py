"""Parsers that convert cells to numbers, dates and labels."""
