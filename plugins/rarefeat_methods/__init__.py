"""The built-in methods. They are loaded by entry point, like any other plugin."""

from ohdsi_rarefeat.plugin import Register, hookimpl
from rarefeat_methods.aggregators.individual import Individual
from rarefeat_methods.aggregators.sum import Sum
from rarefeat_methods.aggregators.union import Union
from rarefeat_methods.models.logistic import Logistic
from rarefeat_methods.selectors.all import AllColumns
from rarefeat_methods.selectors.lasso import Lasso
from rarefeat_methods.selectors.tgl import TreeGuidedLasso
from rarefeat_methods.selectors.tgl_hybrid import HybridLasso


@hookimpl
def register_selectors(register: Register) -> None:
    register("all", AllColumns)
    register("lasso", Lasso)
    register("tgl", TreeGuidedLasso)
    register("tgl_hybrid", HybridLasso)


@hookimpl
def register_aggregators(register: Register) -> None:
    register("individual", Individual)
    register("sum", Sum)
    register("union", Union)


@hookimpl
def register_models(register: Register) -> None:
    register("logistic", Logistic)
