"""Performance measures, intervals and tests."""
