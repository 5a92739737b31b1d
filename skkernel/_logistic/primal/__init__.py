"""The solver with a weight for each feature."""
