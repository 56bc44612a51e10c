"""What a method may declare in `_parameter_constraints`, and the check against it.

scikit-learn keeps its parameter validation private. Only this module imports it, so a change there is mended here.
"""

from collections.abc import Sequence
from typing import TypeAlias

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, InvalidParameterError, StrOptions

from ohdsi_rarefeat.core.errors import InputError

__all__ = ["Constraints", "Interval", "InvalidParameterError", "StrOptions", "check_constraints"]

Constraints: TypeAlias = dict[str, Sequence[object]]
"""For each parameter, the types, ranges and options of which its value must fit one."""


def check_constraints(estimator: BaseEstimator) -> None:
    """Raise `InputError` for a parameter outside the constraints that the estimator declares, if it declares any."""
    if not hasattr(estimator, "_parameter_constraints"):
        return
    try:
        estimator._validate_params()
    except InvalidParameterError as error:
        raise InputError(str(error)) from None
