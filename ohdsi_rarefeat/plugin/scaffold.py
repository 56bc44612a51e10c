"""Starts a new plugin from the template."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.files import bundled
from ohdsi_rarefeat.plugin.registry import installed

TEMPLATE = "example_selector"
FILES = ("pyproject.toml", "README.md", f"rarefeat_{TEMPLATE}.py", f"test_{TEMPLATE}.py")


def new_plugin(name: str, folder: str | Path = ".") -> Path:
    """Write an installable selector called `name` into the new folder `folder/name`, and return that folder."""
    _check_name(name)
    target = Path(folder) / name
    texts = {file: (bundled(f"plugins/{TEMPLATE}") / file).read_text(encoding="utf-8") for file in FILES}
    try:
        target.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot create {target}: {error.strerror}. Choose another name or folder.") from None
    try:
        for file, text in texts.items():
            (target / _renamed(file, name)).write_text(_renamed(text, name), encoding="utf-8")
    except OSError:
        shutil.rmtree(target)  # half a plugin would block the next attempt
        raise
    return target


def _check_name(name: str) -> None:
    if len(name) > 50 or not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise InputError(
            f"{name!r} cannot name a selector. Use up to 50 lower-case letters, digits and single underscores, "
            "starting with a letter, as in my_selector."
        )
    if ("selector", name) in installed().entries or find_spec(f"rarefeat_{name}"):
        raise InputError(f"The name {name!r} is taken by something that is installed. Choose another.")


def _renamed(text: str, name: str) -> str:
    stem = "".join(word.capitalize() for word in name.removesuffix("_selector").split("_"))
    spellings = {TEMPLATE: name, "example-selector": name.replace("_", "-"), "ExampleSelector": f"{stem}Selector"}
    return re.sub("|".join(spellings), lambda found: spellings[found[0]], text)
