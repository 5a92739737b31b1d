"""Logistic regression: its loss, and a solver for each of two spaces."""
