"""The commands that take a run's groups and models further."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ohdsi_rarefeat.cli import options


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's folder or zip, a merge's folder, or one model's file.")],
    to: Annotated[
        str,
        Option(
            metavar="TOOL",
            help="atlas: groups as concept sets and cohorts. covariates: groups for FeatureExtraction. "
            "plp: models for PatientLevelPrediction.",
        ),
    ],
    out: options.Out,
    cdm: Annotated[
        str | None, Option("--cdm", metavar="CDM", help="A database whose vocabulary turns codes into concept ids.")
    ] = None,
    cdm_schema: options.CdmSchema = None,
    vocabulary_schema: options.VocabularySchema = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="A selection or model to export, in place of all. Repeatable.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Also replace files that were edited.")] = False,
) -> None:
    """Write groups and models for OHDSI's other tools."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.cli.display import printable

    schemas = {"cdm_schema": cdm_schema, "vocabulary_schema": vocabulary_schema}
    with rf.connect(cdm, **schemas) if cdm else nullcontext() as database:
        made = rf.export(run, to, out, cdm=database, only=only or (), overwrite=overwrite)
    for reason in made.skipped.values():
        print(printable(f"Skipped: {reason}"))
    print(printable(f"Wrote {out}: {', '.join(made.names)}."))
    if made.notes:
        print("notes.txt says where the results there can differ from rarefeat's.")


def score(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model's JSON file.")],
    out: Annotated[Path, Option("--out", metavar="FILE", help="The .csv or .parquet file to write.")],
    cdm: options.Cdm = None,
    cdm_schema: options.CdmSchema = None,
    vocabulary_schema: options.VocabularySchema = None,
    overrides: options.Overrides = None,
    groups: Annotated[bool, Option("--groups/--no-groups", help="Add a column for each group.")] = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Write each patient's risk and groups. The file is patient-level."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.cli.display import progress_bars
    from ohdsi_rarefeat.study.score_files import ScoreFile

    file = ScoreFile.checked(out, overwrite=overwrite)
    loaded = rf.load_model(model)
    with rf.connect(cdm, cdm_schema=cdm_schema, vocabulary_schema=vocabulary_schema) as database, progress_bars():
        scores = loaded.score(database, overrides or (), groups=groups)
    file.write(scores)
    print(f"Wrote {out}: {len(scores):,} rows. It holds patient-level data, so keep it at the site.")
