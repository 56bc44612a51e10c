"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ohdsi_rarefeat.core import devices

STUDY_HELP = "A built-in name (mci_ad, cad_mortality), a YAML file or a study package."
Study = Annotated[str, Argument(metavar="STUDY", help=STUDY_HELP)]
Cdm = Annotated[
    str | None, Option("--cdm", metavar="CDM", help="A DuckDB file or a database URL. By default, RAREFEAT_CDM.")
]
CdmSchema = Annotated[str | None, Option(metavar="SCHEMA", help="Where the CDM's tables are.")]
VocabularySchema = Annotated[str | None, Option(metavar="SCHEMA", help="Where the vocabulary is, if elsewhere.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, as in cohort.min_age=65. Repeatable."),
]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write to.")]
MinCellCount = Annotated[int | None, Option(min=1, help="The site's threshold, if stricter than the study's.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="Workers. By default, one for each core.")]
Device = Annotated[devices.Device, Option(help="Where torch and XGBoost train. auto takes a GPU if there is one.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
