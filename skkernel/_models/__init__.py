"""The estimators: from parameters to problems, from solutions to attributes."""
