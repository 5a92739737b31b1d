"""The public models: parameters, docstrings, warnings and stored state."""
