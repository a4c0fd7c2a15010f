"""The self-contained HTML reports of runs, sweeps and forecasts."""
