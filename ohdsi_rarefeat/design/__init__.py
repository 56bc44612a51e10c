"""The study file: its settings, its YAML, its plan and its hash. Nothing here reads a database."""
