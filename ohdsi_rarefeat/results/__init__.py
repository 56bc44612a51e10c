"""Shareable results: their schema, the small-cell gate and the report."""
