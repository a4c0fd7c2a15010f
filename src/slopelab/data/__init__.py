"""In-memory and on-disk datasets, their calendars, and the train/test split."""
