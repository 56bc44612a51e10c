"""What a plugin author needs: the base classes and the hook marker."""

from ohdsi_rarefeat.plugin.base import Aggregator, Model, Selector
from ohdsi_rarefeat.plugin.hookspecs import Register, hookimpl
from ohdsi_rarefeat.plugin.training import TrainingData

__all__ = ["Aggregator", "Model", "Register", "Selector", "TrainingData", "hookimpl"]
