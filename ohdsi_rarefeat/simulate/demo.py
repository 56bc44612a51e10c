"""Both built-in studies on a small simulated database, cut down to finish in about a minute."""

from pathlib import Path
from typing import Any

from ohdsi_rarefeat.cdm.connect import connect
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.files import load_study
from ohdsi_rarefeat.results.bundle import Results
from ohdsi_rarefeat.simulate.database import simulate
from ohdsi_rarefeat.study.runner import run

PERSONS = 20_000
SEED = 1
LIGHTER: dict[str, dict[str, Any]] = {
    "mci_ad": {
        "selections.tgl.n_replicates": 30,
        "selections.hybrid.n_replicates": 20,
        "selections.forest.n_trees": 500,
        "models.grf": {"model": "grf", "n_trees": 500},
        "analyses.2.model": "logistic",
    },
    "cad_mortality": {
        "datasets": {"inpatient": load_study("cad_mortality").datasets["inpatient"].model_dump(mode="json")}
    },
}


def run_demo(out: Path, n_jobs: int | None = None) -> dict[Path, Results]:
    """Write `out/cdm.duckdb`, and each study's results to a folder of its name."""
    path = out / "cdm.duckdb"
    if not path.exists():
        simulate(path, PERSONS, SEED)
    with connect(path) as cdm:
        if not cdm.describe()["is_simulated"]:
            raise InputError(f"{path} is not a simulated database. Name another folder for the demo.")
        return {
            out / name: run(load_study(name, changes), cdm, out / name, database_id="demo", n_jobs=n_jobs)
            for name, changes in LIGHTER.items()
        }
