"""The dual problem as a quadratic programme."""
