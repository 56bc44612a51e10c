"""Turns a run's patient-level fits into exact aggregates, which only the gate may let out.

This package is also the plugin of the built-in evaluations.
"""

from ohdsi_rarefeat.plugin.hookspecs import Register, hookimpl


@hookimpl
def register_evaluations(register: Register) -> None:
    # Imported here, since a program that only fits a selector loads this plugin too.
    from ohdsi_rarefeat.evaluation.calibration import Calibration
    from ohdsi_rarefeat.evaluation.classification import Classification
    from ohdsi_rarefeat.evaluation.discrimination import Discrimination
    from ohdsi_rarefeat.evaluation.incidence import CumulativeIncidence
    from ohdsi_rarefeat.evaluation.reconstruction import Reconstruction
    from ohdsi_rarefeat.evaluation.relative_risk import RelativeRisk
    from ohdsi_rarefeat.evaluation.shap import Shap
    from ohdsi_rarefeat.evaluation.subgroups import Subgroups

    register("discrimination", Discrimination)
    register("calibration", Calibration)
    register("classification", Classification)
    register("relative_risk", RelativeRisk)
    register("reconstruction", Reconstruction)
    register("shap", Shap)
    register("cumulative_incidence", CumulativeIncidence)
    register("subgroups", Subgroups)
