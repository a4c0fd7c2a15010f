"""Composition of conf/ and overrides into validated settings, with Hydra."""
