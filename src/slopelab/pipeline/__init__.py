"""The DVC stages, and the comparison of their results between revisions."""
