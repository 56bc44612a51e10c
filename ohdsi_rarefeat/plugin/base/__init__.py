"""The three kinds of method. Each validates its inputs here, so that a subclass holds only its idea.

Parameters follow scikit-learn: `__init__` stores its arguments unchanged. Declaring `_parameter_constraints`
has them checked before a study runs any query. A study sets `random_state` and `n_jobs` where a method has them.
"""

from ohdsi_rarefeat.plugin.base.aggregator import Aggregator
from ohdsi_rarefeat.plugin.base.method import Method
from ohdsi_rarefeat.plugin.base.model import Model
from ohdsi_rarefeat.plugin.base.selector import Selector

__all__ = ["Aggregator", "Method", "Model", "Selector"]
