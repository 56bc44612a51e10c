"""Cohorts defined in ATLAS: checking their JSON, and running the SQL that Circe compiles from it."""
