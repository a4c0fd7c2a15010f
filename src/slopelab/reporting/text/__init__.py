"""Results as sentences and tables, for the terminal, the reports and Python callers."""
