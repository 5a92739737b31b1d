"""Grid search that shares work across the grid."""
