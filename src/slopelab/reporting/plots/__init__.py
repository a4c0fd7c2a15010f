"""Chart specifications, and their rendering with Matplotlib."""
