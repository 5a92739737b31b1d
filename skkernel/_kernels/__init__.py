"""Each kernel formula, once, and the ways to evaluate it on a tile."""
