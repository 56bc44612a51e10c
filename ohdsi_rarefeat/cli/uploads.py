"""The commands that take results into OHDSI's results databases and into Strategus."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def upload(
    zips: Annotated[list[Path], Argument(metavar="ZIP...", help="The sites' results zips, or their run folders.")],
    to: Annotated[
        str,
        Option("--to", metavar="URL", help="A DuckDB file, or a postgresql:// URL. Give its password in PGPASSWORD."),
    ],
    schema: Annotated[
        str | None, Option("--schema", metavar="SCHEMA", help="Where the tables go. By default, the current schema.")
    ] = None,
    prefix: Annotated[str | None, Option(metavar="TEXT", help="The start of every table's name.")] = None,
) -> None:
    """Put results into a database. The same site, design and round replaces itself."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.cli.display import print_table

    rows = [
        (run.database_id, run.title, run.design_hash[:12], run.study_round, "replaced" if run.replaced else "added")
        for run in rf.upload(zips, to, schema=schema, prefix=prefix or "").itertuples()
    ]
    print_table(["Site", "Study", "Design", "Round", "Upload"], rows)


def strategus() -> None:
    """Run the job in RAREFEAT_STRATEGUS_JOB. This is what a study package's Strategus module calls."""
    from ohdsi_rarefeat.cli.display import progress_bars
    from ohdsi_rarefeat.cli.studies import summarise
    from ohdsi_rarefeat.network.strategus import job_from_environment, run_job

    job = job_from_environment()
    with progress_bars():
        results = run_job(job)
    summarise({job.work_folder: results})
