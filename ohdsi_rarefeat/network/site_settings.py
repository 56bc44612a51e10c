"""A site's own settings, which lie apart from the design."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from ohdsi_rarefeat.core.devices import Device
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import user_path
from ohdsi_rarefeat.core.settings import Settings
from ohdsi_rarefeat.core.validation import explain
from ohdsi_rarefeat.design import yaml_text
from ohdsi_rarefeat.design.reading import read_file

_PASSWORD = re.compile(r"://[^/:]*:.+@|(password|pwd|token|secret)\s*(=|%3D)", re.IGNORECASE)


class SiteSettings(Settings):
    database_id: str
    cdm: str | None = None
    cdm_schema: str | None = None
    vocabulary_schema: str | None = None
    min_cell_count: Annotated[int, Field(ge=1)] | None = None
    out: Path = Path("output")
    jobs: Annotated[int, Field(ge=1)] | None = None
    device: Device = "auto"


def load_site_settings(path: Path) -> SiteSettings:
    """Paths in the file count from its folder."""
    if not path.is_file():
        raise InputError(f"There is no {path}. Copy site.example.yaml to it and fill it in.")
    content = yaml_text.parse(read_file(path, "settings file"), str(path))
    given = {key: value for key, value in content.items() if value is not None} if isinstance(content, dict) else {}
    if "password" in given or _PASSWORD.search(str(given.get("cdm"))):
        raise InputError(
            f"{path} holds a password, and such files get copied around. Take it out, and give it in PGPASSWORD, "
            "or leave cdm empty and put the whole URL in RAREFEAT_CDM."
        )
    try:
        settings = SiteSettings.model_validate(given)
    except ValidationError as error:
        raise InputError(f"{path} has {explain(error, SiteSettings)}") from None
    cdm = settings.cdm
    if cdm and not re.match(r"\w[\w+]+:", cdm):
        cdm = str(path.parent / user_path(cdm))
    return settings.model_copy(update={"cdm": cdm, "out": path.parent / user_path(settings.out)})
