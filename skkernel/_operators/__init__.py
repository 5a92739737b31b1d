"""The kernel matrix, in its several forms."""
