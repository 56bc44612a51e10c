"""A synthetic OMOP database with planted truth."""
