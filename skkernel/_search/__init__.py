"""Searches that share work among their candidates."""
