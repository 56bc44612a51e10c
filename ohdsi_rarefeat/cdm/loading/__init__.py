"""Loading OMOP files into a DuckDB database."""
