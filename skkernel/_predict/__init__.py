"""Scores, labels and probabilities from a fitted expansion."""
