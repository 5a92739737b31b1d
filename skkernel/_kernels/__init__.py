"""Kernel formulas, and the kernel matrix in its several forms."""
