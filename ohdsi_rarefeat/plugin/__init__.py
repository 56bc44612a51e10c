"""What a plugin author needs: the base classes, the hook marker and the scikit-learn adapter."""

from ohdsi_rarefeat.plugin.adapters import from_sklearn
from ohdsi_rarefeat.plugin.base import Aggregator, Model, Selector
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.hookspecs import Register, hookimpl
from ohdsi_rarefeat.plugin.training import TrainingData

__all__ = ["Aggregator", "Evaluation", "Model", "Register", "Selector", "TrainingData", "from_sklearn", "hookimpl"]
