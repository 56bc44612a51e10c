"""The versions that a study was packaged with."""

from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ohdsi_rarefeat.core.errors import PluginError
from ohdsi_rarefeat.design.plan import plan, recipes_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.plugin.registry import installed

PROJECT = "ohdsi-rarefeat"


def distributions_of(study: Study, models: Iterable[SavedModel]) -> list[str]:
    """This project, then the plugins whose methods the study or its saved models use."""
    named = {(kind, getattr(model.file, kind)) for model in models for kind in ("model", "aggregator")}
    entries = [installed().find(kind, name) for kind, name in named if name]
    entries += [installed().find("evaluation", name) for name in study.evaluations]
    for recipe in recipes_of(plan(study).values()):
        if recipe.entry is None:
            raise PluginError(f"{recipe.problem} Mend it first, so that its version can be pinned.")
        entries.append(recipe.entry)
    return [PROJECT, *sorted({canonicalize_name(entry.origin.split()[0]) for entry in entries} - {PROJECT})]


def requirement_files(names: list[str]) -> dict[str, str]:
    """Dependencies are constraints, not requirements, since which of them are needed differs between platforms."""
    versions = _with_dependencies(names)
    if unknown := [name for name in names if name not in versions]:
        raise PluginError(f"{unknown[0]} is not an installed distribution, so sites could not get it. Install it.")
    pins = {name: f"{name}=={versions[name]}\n" for name in sorted(versions)}
    return {
        "requirements.txt": "--constraint constraints.txt\n" + "".join(pins[name] for name in names),
        "constraints.txt": "".join(pin for name, pin in pins.items() if name not in names),
    }


def _with_dependencies(names: list[str]) -> dict[str, str]:
    wanted, versions = [(name, "") for name in names], {}
    for name, extra in wanted:  # the list grows as dependencies are found
        try:
            found = distribution(name)
        except PackageNotFoundError:
            continue
        versions[name] = Version(found.version).public  # a build such as torch's +cpu still matches
        for needed in map(Requirement, found.requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                asked = [(str(canonicalize_name(needed.name)), each) for each in ("", *needed.extras)]
                wanted += [each for each in asked if each not in wanted]
    return versions
