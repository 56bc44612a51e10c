"""Turn the rare codes of an OMOP database into a few stable, named groups that predict."""

from importlib import import_module
from typing import Any

from ohdsi_rarefeat.core.libraries import keep_openmp_runtimes_apart

__version__ = "0.2.0"

keep_openmp_runtimes_apart()

# Resolved on first use, so that `rarefeat --help` does not wait for pandas and scikit-learn.
_HOMES = {
    "Dataset": "core.dataset",
    "Hierarchy": "core.hierarchy",
    "RarefeatError": "core.errors",
    "TimeToEvent": "core.outcomes",
    "check": "study.check",
    "compare": "study.compare",
    "connect": "cdm.connect",
    "export": "study.exporting",
    "extract": "study.extraction",
    "from_sklearn": "plugin.adapters",
    "load_model": "study.scoring",
    "load_results": "results.bundle",
    "load_study": "design.files",
    "make_aggregator": "plugin.registry",
    "make_model": "plugin.registry",
    "make_selector": "plugin.registry",
    "register": "plugin.registry",
    "merge": "network.merging",
    "package": "network.study_package",
    "run": "study.runner",
    "self_test": "study.check",
    "upload": "exports.results_database.uploading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
