"""The solver with a coefficient for each row."""
