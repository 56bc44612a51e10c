"""The sections of one site's report. Each function yields the blocks for which the run has data."""
