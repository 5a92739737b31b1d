"""The SVMs' dual problem, its formulations, and the methods that solve it."""
