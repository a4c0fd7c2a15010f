"""Layout detection: table boundaries, headers, total rows and column selection."""
