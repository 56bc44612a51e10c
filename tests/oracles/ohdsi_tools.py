"""Writes ohdsi_tools.json: `python -m tests.oracles.ohdsi_tools`. It needs Rscript, with OHDSI's packages."""

import json
import subprocess
import tempfile
from pathlib import Path

import ohdsi_rarefeat as rf
from tests.support.export_cases import CASES, FOR_ATLAS, digest_of_cohorts, model_document, write_cdm, write_model

HERE = Path(__file__).parent


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cdm = write_cdm(folder / "cdm.duckdb")
        write_cdm(folder / "mapped.duckdb", with_bare_values=False)
        for case, settings in CASES.items():
            write_model(folder / "models" / f"{case}.json", model_document(**settings))
        rf.export(folder, "plp", folder / "plp", cdm=cdm)
        rf.export(folder, "covariates", folder / "covariates")
        definitions = {}
        for case in FOR_ATLAS:
            made = rf.export(folder, "atlas", folder / "atlas" / case, cdm=cdm, only=case)
            definitions[case] = digest_of_cohorts(made.files)
        subprocess.run(["Rscript", HERE / "ohdsi_tools.R"], cwd=folder, check=True)
        answers = json.loads((folder / "answers.json").read_text()) | {"definitions": definitions}
    (HERE / "ohdsi_tools.json").write_text(json.dumps(answers, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
