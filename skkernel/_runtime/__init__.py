"""Threads, memory, compilation, hardware costs and rounding."""
