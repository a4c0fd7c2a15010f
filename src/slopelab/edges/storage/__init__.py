"""The parent package of the model loader for format version 1."""
