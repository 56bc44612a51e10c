"""Loading OMOP files into a DuckDB database."""

from ohdsi_rarefeat.cdm.loading.loader import load

__all__ = ["load"]
