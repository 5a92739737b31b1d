"""The dual problem by decomposition."""
