"""Versioned file formats and the layout of result directories. Every write is atomic."""
