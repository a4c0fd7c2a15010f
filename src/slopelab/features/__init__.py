"""Construction of the design from rows: encodings, terms, sufficient statistics and scaling."""
