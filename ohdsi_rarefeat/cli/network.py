"""The commands of a network study."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ohdsi_rarefeat.cli import options, studies

if TYPE_CHECKING:
    from ohdsi_rarefeat.results.network import NetworkResults

Overwrite = Annotated[bool, Option("--overwrite", help="Also replace files that were edited.")]


def package(
    study: options.Study,
    out: options.Out,
    cdm: Annotated[
        str | None, Option("--cdm", metavar="CDM", help="A database whose vocabulary turns codes into concept ids.")
    ] = None,
    cdm_schema: options.CdmSchema = None,
    vocabulary_schema: options.VocabularySchema = None,
    overrides: options.Overrides = None,
    models: Annotated[
        list[Path] | None,
        Option(metavar="RUN_DIR", help="A run's folder or zip, or one saved model, to validate. Repeatable."),
    ] = None,
    validate_only: Annotated[
        bool, Option("--validate-only", help="With --models: sites make no selections of their own.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a network study package for sites to run."""
    import ohdsi_rarefeat as rf

    design = rf.load_study(study, overrides or ())
    schemas = {"cdm_schema": cdm_schema, "vocabulary_schema": vocabulary_schema}
    with rf.connect(cdm, **schemas) if cdm else nullcontext() as database:
        frozen = rf.package(
            design, out, cdm=database, models=models or (), validate_only=validate_only, overwrite=overwrite
        )
    print(f"Wrote {out}, with the design hash {frozen.design_hash}.")
    if frozen.saved_models:
        print(f"Saved models to validate: {len(frozen.saved_models)}.")
    if not cdm:
        print("Without --cdm, the ATLAS definitions hold the standard concepts alone. The run is not affected.")
    print(f"Next: fill in the head of {out / 'README.md'}, and build the wheels as it says.")


def merge(
    zips: Annotated[list[Path], Argument(metavar="ZIP...", help="The sites' results zips, or their run folders.")],
    out: options.Out,
    study: Annotated[
        str | None, Option(metavar="PACKAGE", help="The design that all must have run. By default, the commonest.")
    ] = None,
    min_selection: Annotated[float, Option(help="The pooled frequency that puts a code in the consensus.")] = 0.5,
    min_coselection: Annotated[float, Option(help="The pooled frequency that joins two codes in a group.")] = 0.5,
    max_groups: Annotated[int | None, Option(help="The most groups in the network score. By default, 50.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Pool the sites' results, and learn one score from their models."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.cli.display import printable
    from ohdsi_rarefeat.network.later_rounds import NEXT_ROUND, SECOND_ROUND
    from ohdsi_rarefeat.network.scores import NEWEST, VALIDATED

    thresholds = {"min_selection": min_selection, "min_coselection": min_coselection}
    results = rf.merge(zips, out, study=study, max_groups=max_groups, overwrite=overwrite, **thresholds)
    _print_pooled(results)
    for row in results.sites.query("status != 'complete'").itertuples():
        print(printable(f"The site {row.database_id} failed. {row.reason}"))
    print(f"{'Tables:':<20}{out / 'results'}")
    written = {
        "Report:": "report.html",
        "Validated score:": VALIDATED,
        "Newest score:": NEWEST,
        "Next round:": NEXT_ROUND,
        "Consensus groups:": SECOND_ROUND,
    }
    for folder in [out / name for name in dict.fromkeys(results.sites.get("outcome", ()))] or [out]:
        for label, name in written.items():
            if (folder / name).exists():
                print(f"{label:<20}{folder / name}")


def _print_pooled(results: "NetworkResults") -> None:
    from ohdsi_rarefeat.cli.display import outcome_of, print_table
    from ohdsi_rarefeat.report.formats import interval, number

    rows = [
        (
            ", ".join([*outcome_of(row), row.dataset]),
            row.analysis,
            row.validation,
            row.n_sites,
            interval(row.estimate, row.lower, row.upper),
            number(row.i_squared, ".0%"),
        )
        for row in results.pooled_performance.query("measure == 'auroc'").itertuples()
    ]
    if rows:
        print_table(["Data set", "Analysis", "Validation", "Sites", "AUROC (95% interval)", "I squared"], rows)


def site(
    folder: Annotated[Path, Argument(hidden=True)],
    settings: Annotated[Path | None, Option(metavar="FILE", help="By default, the package's site.yaml.")] = None,
    check: Annotated[bool, Option("--check", help="Only tell whether the database can run the study.")] = False,
) -> None:
    """Run a study package with a site's settings. This is what its run_study.py calls."""
    from ohdsi_rarefeat.network.site_settings import load_site_settings

    own = load_site_settings(settings or folder / "site.yaml")
    shared = own.model_dump(include={"cdm", "cdm_schema", "vocabulary_schema", "min_cell_count"})
    if check:
        studies.check(str(folder), **shared)
    else:
        studies.run(str(folder), own.out, database_id=own.database_id, jobs=own.jobs, device=own.device, **shared)
