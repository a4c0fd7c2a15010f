# Days since a reference date.
name: elapsed
origin: null  # null means Apple's IPO for the AAPL tables, else the first training date
