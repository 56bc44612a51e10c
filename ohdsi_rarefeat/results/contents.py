"""A plain list of what a results zip holds, for the site's privacy officer."""

import hashlib
from collections.abc import Iterator
from textwrap import fill

from ohdsi_rarefeat.results.bundle import MANIFEST, SPECIFICATION, STUDY, Results
from ohdsi_rarefeat.results.schema import built_in_tables

_OTHERS = {
    MANIFEST: "A checksum of each file.",
    SPECIFICATION: "The type and meaning of every column.",
    STUDY: "The study's settings.",
}
_MODEL = "A fitted model: its codes, its groups, and its coefficients or trees."


def zip_with_contents(results: Results) -> dict[str, bytes]:
    """The zip and its list, by file name."""
    stem, archive = f"results_{results.database_id}", results.as_zip()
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
        known, columns = built_in_tables().get(table), results.specification.query("table_name == @table")
        counts = columns.column_name[columns.min_cell_count == "Yes"]
        size, texts = f"rows: {len(results[table]):,}", [known.description if known else "A plugin's table."]
        texts += [f"Columns: {', '.join(columns.column_name)}"]
        texts += [f"Of these, protected counts: {', '.join(counts)}"] if len(counts) else []
    else:
        size, texts = f"bytes: {len(results.files[name]):,}", [_OTHERS.get(name, _MODEL)]
    yield f"\n{name} ({size})"
    yield from (fill(text, 100, initial_indent="    ", subsequent_indent="      ") for text in texts)
