"""The commands that make a DuckDB file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ohdsi_rarefeat.cli.options import Overwrite

Destination = Annotated[Path, Argument(metavar="CDM.duckdb", help="The file to write.")]


def load(
    source: Annotated[Path, Argument(metavar="FOLDER_OR_ZIP", help="CSV, TSV, gzip or Parquet files.")],
    destination: Destination,
    overwrite: Overwrite = False,
) -> None:
    """Load the files of an OMOP CDM into a DuckDB file."""
    from ohdsi_rarefeat.cdm import loading
    from ohdsi_rarefeat.cli.display import print_table, progress_bars

    with progress_bars():
        summary = loading.load(source, destination, overwrite=overwrite)
    print_table(["Table", "Rows"], zip(summary["table"], summary["rows"].map("{:,}".format), strict=True))
    print(f"Wrote {destination}.")


def simulate(
    destination: Destination,
    persons: Annotated[int, Option(help="How many persons.")] = 20_000,
    seed: Annotated[int, Option(help="One seed gives one database.")] = 1,
    site: Annotated[int, Option(help="Other sites have the same planted risks but other coding habits.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a synthetic CDM with planted risk groups."""
    from ohdsi_rarefeat import simulate as simulator
    from ohdsi_rarefeat.cli.display import progress_bars

    with progress_bars():
        simulator.simulate(destination, persons, seed, site=site, overwrite=overwrite)
    print(f"Wrote {destination}: {persons:,} simulated persons. The planted truth is in its table planted_groups.")
