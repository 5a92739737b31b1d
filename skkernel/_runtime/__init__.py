"""Threads, memory and compilation."""
