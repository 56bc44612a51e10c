"""Data containers, code trees, splits, errors and progress."""
