"""A plain list of what a results zip holds, for the site's privacy officer."""

import hashlib
from collections.abc import Iterator
from textwrap import fill

from ohdsi_rarefeat.results.bundle import MANIFEST, SHIPPED_SCORE, SPECIFICATION, STUDY, Results
from ohdsi_rarefeat.results.schema import built_in_tables

_OTHERS = {
    MANIFEST: "A checksum of each file.",
    SPECIFICATION: "The type and meaning of every column.",
    STUDY: "The study's settings.",
    SHIPPED_SCORE: "The network score, just as it came in the study package.",
}
_MODEL = "A fitted model: its codes, its groups, and its coefficients or trees."


def zip_with_contents(results: Results) -> dict[str, bytes]:
    """The zip and its list, by file name."""
    stem = f"results_{results.database_id}"
    archive = results.as_zip()
    study = results["study"].iloc[0]
    k = study.min_cell_count
    heading = [
        f"Contents of {stem}.zip",
        f"SHA-256: {hashlib.sha256(archive).hexdigest()}",
        f"Study: {study.study_name}, design {study.design_hash}",
        f"Minimum cell count: {k}",
        "",
        fill(
            f"The zip holds these {len(results.files)} text files and nothing else. No table has a row per person. "
            f"A count above 0 and under {k} is written as -{k}, and an empty cell may be a withheld value. "
            "The same files are in the folder results, and report.html shows them. The folder private is not "
            "in the zip: it holds patient-level data and must stay at the site.",
            100,
        ),
    ]
    listed = [line for name in sorted(results.files) for line in _entry(results, name)]
    return {f"{stem}.zip": archive, f"{stem}_contents.txt": "\n".join([*heading, *listed, ""]).encode()}


def _entry(results: Results, name: str) -> Iterator[str]:
    table = name.removesuffix(".csv")
    if table in results:
        yield f"\n{name} (rows: {len(results[table]):,})"
        yield from map(_indented, _about_table(results, table))
    else:
        yield f"\n{name} (bytes: {len(results.files[name]):,})"
        yield _indented(_OTHERS.get(name, _MODEL))


def _about_table(results: Results, table: str) -> Iterator[str]:
    known = built_in_tables().get(table)
    yield known.description if known else "A plugin's table."
    columns = results.specification[results.specification.table_name == table]
    yield f"Columns: {', '.join(columns.column_name)}"
    counts = columns.column_name[columns.min_cell_count == "Yes"]
    if len(counts):
        yield f"Of these, protected counts: {', '.join(counts)}"


def _indented(text: str) -> str:
    return fill(text, 100, initial_indent="    ", subsequent_indent="      ")
