"""The built-in methods. They are loaded by entry point, like any other plugin."""

from ohdsi_rarefeat.plugin import Register, hookimpl
from rarefeat_methods.aggregators.individual import Individual
from rarefeat_methods.aggregators.sum import Sum
from rarefeat_methods.aggregators.union import Union
from rarefeat_methods.models.ann import NeuralNetwork
from rarefeat_methods.models.grf import HonestForest
from rarefeat_methods.models.logistic import Logistic
from rarefeat_methods.models.xgboost import XGBoost
from rarefeat_methods.selectors.aefs import AutoencoderSelector
from rarefeat_methods.selectors.all import AllColumns
from rarefeat_methods.selectors.cae import ConcreteAutoencoder
from rarefeat_methods.selectors.fixed import FixedGroups
from rarefeat_methods.selectors.greedy import Greedy
from rarefeat_methods.selectors.grf import ForestImportance
from rarefeat_methods.selectors.laplacian import LaplacianScore
from rarefeat_methods.selectors.lasso import Lasso
from rarefeat_methods.selectors.mcfs import MultiCluster
from rarefeat_methods.selectors.pfa import PrincipalFeatures
from rarefeat_methods.selectors.prevalence import Prevalence
from rarefeat_methods.selectors.risk_score import RiskScore
from rarefeat_methods.selectors.tgl import TreeGuidedLasso
from rarefeat_methods.selectors.tgl_hybrid import HybridLasso


@hookimpl
def register_selectors(register: Register) -> None:
    register("all", AllColumns)
    register("fixed", FixedGroups)
    register("grf", ForestImportance)
    register("lasso", Lasso)
    register("risk_score", RiskScore)
    register("tgl", TreeGuidedLasso)
    register("tgl_hybrid", HybridLasso)
    register("prevalence", Prevalence)
    register("greedy", Greedy)
    register("cae", ConcreteAutoencoder)
    register("aefs", AutoencoderSelector)
    register("pfa", PrincipalFeatures)
    register("laplacian", LaplacianScore)
    register("mcfs", MultiCluster)


@hookimpl
def register_aggregators(register: Register) -> None:
    register("individual", Individual)
    register("sum", Sum)
    register("union", Union)


@hookimpl
def register_models(register: Register) -> None:
    register("grf", HonestForest)
    register("logistic", Logistic)
    register("xgboost", XGBoost)
    register("ann", NeuralNetwork)
