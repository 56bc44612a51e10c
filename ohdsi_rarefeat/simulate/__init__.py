"""A synthetic OMOP database with planted truth."""

from ohdsi_rarefeat.simulate.database import simulate
from ohdsi_rarefeat.simulate.truth import PlantedGroup, Truth

__all__ = ["PlantedGroup", "Truth", "simulate"]
