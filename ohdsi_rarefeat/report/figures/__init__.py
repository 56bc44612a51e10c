"""The figures of one site's report."""
