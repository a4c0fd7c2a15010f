"""The import path that stored MLflow models of format version 1 use; see `storage.models`."""
