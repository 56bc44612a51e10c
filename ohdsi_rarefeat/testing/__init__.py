"""Checks that a plugin keeps the contract that studies rely on. Each raises `PluginError` at the first breach."""

from ohdsi_rarefeat.testing.aggregators import check_aggregator
from ohdsi_rarefeat.testing.evaluations import check_evaluation
from ohdsi_rarefeat.testing.methods import check_model, check_selector

__all__ = ["check_aggregator", "check_evaluation", "check_model", "check_selector"]
