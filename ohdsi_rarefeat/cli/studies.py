"""The commands that work on one study at one site."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ohdsi_rarefeat.cli import options
from ohdsi_rarefeat.core.errors import InputError, RarefeatError, suggest
from ohdsi_rarefeat.core.systems import shell_word

if TYPE_CHECKING:
    from ohdsi_rarefeat.results.bundle import Results


def demo(out: options.Out = Path("demo"), jobs: options.Jobs = None) -> None:
    """Simulate a CDM and run both built-in studies on it."""
    from ohdsi_rarefeat.cli.display import progress_bars
    from ohdsi_rarefeat.simulate.demo import run_demo

    with progress_bars():
        finished = run_demo(out, n_jobs=jobs)
    summarise(finished)


def init(
    study: Annotated[
        str | None, Argument(metavar="[NAME]", help="mci_ad or cad_mortality. Without a name, the recommended design.")
    ] = None,
    path: Annotated[Path | None, Argument(metavar="FILE", help="The file to write; study.yaml by default.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a commented study file to edit."""
    from ohdsi_rarefeat.core.files import write_text
    from ohdsi_rarefeat.design.built_in_studies import RECOMMENDED, built_in

    if study is not None and path is None and Path(study).suffix:  # a mistyped name must not become a file
        path = Path(study)
        study = None
    if study is not None and study not in built_in():
        hint = suggest(study, built_in())
        raise InputError(f"There is no built-in study {study!r}. {hint} To name only the file, end it in .yaml.")
    path = path or Path("study.yaml")
    if path.exists() and not (overwrite and path.is_file()):
        raise InputError(f"{path} already exists. Name another file, or pass --overwrite.")
    template = RECOMMENDED if study is None else built_in()[study]
    write_text(path, template.read_text(encoding="utf-8"))
    print(f"Wrote {path}. Edit it, then run: rarefeat check {shell_word(path)} --cdm CDM")


def check(
    study: Annotated[
        str | None, Argument(metavar="[STUDY]", help=f"{options.STUDY_HELP} --self-test needs none.")
    ] = None,
    cdm: options.Cdm = None,
    cdm_schema: options.CdmSchema = None,
    vocabulary_schema: options.VocabularySchema = None,
    overrides: options.Overrides = None,
    min_cell_count: options.MinCellCount = None,
    self_test: Annotated[
        bool, Option("--self-test", help="Test the queries on this engine, with invented rows and known answers.")
    ] = False,
) -> None:
    """Tell whether a database can run a study."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.cli.display import print_table, progress_bars

    if study is None and (overrides or not self_test):
        raise InputError("Name the study to check, or pass only --self-test and the database.")
    design = None if study is None else rf.load_study(study, overrides or ())
    with progress_bars(), rf.connect(cdm, cdm_schema=cdm_schema, vocabulary_schema=vocabulary_schema) as database:
        if design is None:
            found = rf.self_test(database)
        else:
            found = rf.check(design, database, min_cell_count=min_cell_count, self_test=self_test)
    rows = [
        (row.item, row.status, f"{row.finding}\n-> {row.remedy}" if row.remedy else row.finding)
        for row in found.table.itertuples()
    ]
    print_table(["Item", "Status", "Finding"], rows)
    if design is None:
        print("The self-test passed." if found.can_run else "The self-test failed.")
    else:
        print("This database can run the study." if found.can_run else "This database cannot run the study as it is.")
    raise Exit(0 if found.can_run else 1)


def run(
    study: options.Study,
    out: options.Out,
    cdm: options.Cdm = None,
    cdm_schema: options.CdmSchema = None,
    vocabulary_schema: options.VocabularySchema = None,
    overrides: options.Overrides = None,
    database_id: Annotated[str | None, Option(metavar="ID", help="The site's name in the results.")] = None,
    min_cell_count: options.MinCellCount = None,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler. It gets patient-level data.")
    ] = None,
    device: options.Device = "auto",
    cohort_table: Annotated[
        str | None, Option(metavar="SCHEMA.TABLE", help="Take the target and outcome cohorts from this cohort table.")
    ] = None,
    cohort_id: Annotated[
        list[int] | None,
        Option(metavar="ID", help="Repeat it: the target's id there, then the outcome's. By default, 1 and 2."),
    ] = None,
) -> None:
    """Run a study. Run it again to resume."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.cli.display import progress_bars
    from ohdsi_rarefeat.core.files import user_path
    from ohdsi_rarefeat.study.finished_run import FinishedRun, SiteChoices, has_finished_run

    design = rf.load_study(study, overrides or ())
    choices = SiteChoices(database_id, min_cell_count, cohort_table, cohort_id or None)
    if not has_finished_run(user_path(out)):  # where there is one, the methods may not have to be loaded at all
        from ohdsi_rarefeat.design.plan import plan

        plan(design)  # a wrong parameter is told before the database is asked anything
    with progress_bars(), rf.connect(cdm, cdm_schema=cdm_schema, vocabulary_schema=vocabulary_schema) as database:
        results = FinishedRun.of(user_path(out), design, database, choices).results() or rf.run(
            design,
            database,
            out,
            database_id=database_id,
            min_cell_count=min_cell_count,
            n_jobs=jobs,
            scheduler=scheduler,
            device=device,
            cohort_table=cohort_table,
            cohort_ids=cohort_id or None,
        )
    summarise({out: results})


def sql(
    study: options.Study,
    dialect: Annotated[
        str | None,
        Option(
            help="bigquery, databricks, duckdb, oracle, postgresql, redshift, snowflake, spark, sqlserver or synapse."
        ),
    ] = None,
    cdm: Annotated[
        str | None, Option("--cdm", metavar="CDM", help="Run the extraction here and print its exact queries.")
    ] = None,
    cdm_schema: options.CdmSchema = None,
    vocabulary_schema: options.VocabularySchema = None,
    overrides: options.Overrides = None,
) -> None:
    """Print the queries that a run sends, for a DBA to read."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.study.queries import queries

    design = rf.load_study(study, overrides or ())
    if cdm is None:
        print(queries(design, dialect, cdm_schema=cdm_schema or "cdm", vocabulary_schema=vocabulary_schema))
        return
    with rf.connect(cdm, cdm_schema=cdm_schema, vocabulary_schema=vocabulary_schema) as database:
        print(queries(design, dialect, cdm=database))


def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from ohdsi_rarefeat.design.files import json_schema

    print(json_schema())


def summarise(finished: "dict[Path, Results]") -> None:
    """Print each run's performance and where its files are. Exits with 1 if a method failed."""
    failed = 0
    for out, results in finished.items():
        _print_performance(results)
        stem = out / f"results_{results.database_id}"
        print(f"Report:   {out / 'report.html'}\nTo share: {stem}.zip\nContents: {stem}_contents.txt\n")
        failed += sum(
            (results[name].status == "failed").sum() for name in ("selections", "performance", "reconstruction")
        )
    if failed:
        raise RarefeatError(f"{failed} of the fits failed, as the warnings above say. The other results are complete.")


def _print_performance(results: "Results") -> None:
    from ohdsi_rarefeat.cli.display import outcome_of, print_table
    from ohdsi_rarefeat.core.numbers import interval, number

    rows = [
        (
            ", ".join([*outcome_of(row), row.dataset]),
            row.analysis,
            interval(row.auroc, row.auroc_lower, row.auroc_upper) or f"{row.status}. {row.notes}",
            number(row.auprc),
        )
        for row in (*results.performance.itertuples(), *results.external_validation.itertuples())
    ]
    if rows:
        print_table(["Data set", "Analysis", "AUROC (95% interval)", "AUPRC"], rows)
