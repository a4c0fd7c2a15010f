"""Readers of in-memory lists, arrays and frames, with the same rules as a Parquet file."""
