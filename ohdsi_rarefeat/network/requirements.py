"""What a site must install for a study, and the versions that it was packaged with."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ohdsi_rarefeat.core import libraries
from ohdsi_rarefeat.core.errors import PluginError
from ohdsi_rarefeat.design.plan import plan, recipes_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.plugin.registry import Entry, installed

PROJECT = "ohdsi-rarefeat"
_XGBOOST_BUILDS = ("xgboost", "xgboost-cpu")
_GPU_LIBRARIES = ("nvidia-", "cuda-", "triton")
_requirement = cache(Requirement)


@dataclass(frozen=True)
class Software:
    """What a study needs beyond a plain install of this project."""

    extras: list[str]
    """This project's, in their CPU form."""
    plugins: list[str]
    """The distributions of other methods, and of the optional libraries that those import."""

    @property
    def project(self) -> str:
        """This project with its extras, as pip takes it."""
        return f"{PROJECT}[{','.join(self.extras)}]" if self.extras else PROJECT


def software_of(study: Study, models: Iterable[SavedModel]) -> Software:
    """For the methods of the study and of its saved models."""
    entries = _entries(study, models)
    needs = {library for entry in entries for library in entry.cls.needs}
    libraries.require(needs, "A package pins the installed versions, so `package`")
    extras = [extra for library, extra in libraries.CPU_EXTRAS.items() if library in needs]
    names = [entry.origin.split()[0] for entry in entries]
    for library in needs - libraries.CPU_EXTRAS.keys():
        names += packages_distributions().get(library, [])
    return Software(extras, sorted({str(canonicalize_name(name)) for name in names} - {PROJECT}))


def _entries(study: Study, models: Iterable[SavedModel]) -> list[Entry]:
    named = {(kind, getattr(model.file, kind)) for model in models for kind in ("model", "aggregator")}
    entries = [installed().find(kind, name) for kind, name in named if name]
    entries += [installed().find("evaluation", name) for name in study.evaluations]
    for recipe in recipes_of(plan(study).values()):
        if recipe.entry is None:
            raise PluginError(f"{recipe.problem} Mend it first, so that its version can be pinned.")
        entries.append(recipe.entry)
    return entries


def requirement_files(software: Software) -> dict[str, str]:
    """Dependencies are constraints, not requirements, since which of them are needed differs between platforms."""
    names = [PROJECT, *software.plugins]
    versions = _with_dependencies([*names, "torch"] if "torch" in software.extras else names)
    if unknown := [name for name in names if name not in versions]:
        raise PluginError(f"{unknown[0]} is not an installed distribution, so sites could not get it. Install it.")
    if "xgboost-cpu" in software.extras:
        versions |= _xgboost_versions()
    required = [f"{software.project}=={versions[PROJECT]}", *(f"{name}=={versions[name]}" for name in software.plugins)]
    return {
        "requirements.txt": "".join(f"{line}\n" for line in ["--constraint constraints.txt", *required]),
        "constraints.txt": "".join(f"{name}=={versions[name]}\n" for name in sorted(versions) if name not in names),
    }


def _xgboost_versions() -> dict[str, str]:
    """Its two builds share their version numbers. Whichever is installed here, a site may get the other."""
    found = _with_dependencies(list(_XGBOOST_BUILDS))
    return {build: found[name] for name in _XGBOOST_BUILDS if name in found for build in _XGBOOST_BUILDS}


def _with_dependencies(names: list[str]) -> dict[str, str]:
    """The installed versions. GPU libraries are left out: a CUDA build of torch pins its own."""
    wanted = [(name, "") for name in names]
    installed_as = cache(_version_and_requirements)
    versions = {}
    for name, extra in wanted:  # the list grows as dependencies are found
        try:
            versions[name], requirements = installed_as(name)
        except PackageNotFoundError:
            continue
        for needed in requirements:
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                asked = [(str(canonicalize_name(needed.name)), each) for each in ("", *needed.extras)]
                wanted += [each for each in asked if each not in wanted and not each[0].startswith(_GPU_LIBRARIES)]
    return versions


def _version_and_requirements(name: str) -> tuple[str, list[Requirement]]:
    metadata = distribution(name).metadata  # read and parsed anew on each access
    version = Version(metadata["Version"]).public  # a build such as torch's +cpu still matches
    return version, [_requirement(line) for line in metadata.get_all("Requires-Dist", [])]
