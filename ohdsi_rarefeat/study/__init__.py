"""The study file and what runs it."""
