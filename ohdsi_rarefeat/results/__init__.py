"""Shareable results: their data model, the gate that protects them, and their files."""
