"""Expands a study's selections and analyses into the fits that a run makes, and checks every method first."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any

from ohdsi_rarefeat.cohorts.code_lists import read_codes
from ohdsi_rarefeat.cohorts.settings import AtlasCohort
from ohdsi_rarefeat.core import libraries
from ohdsi_rarefeat.core.errors import InputError, PluginError, suggest
from ohdsi_rarefeat.design.primary import NO_SELECTION
from ohdsi_rarefeat.design.settings import SelectionSettings, Study
from ohdsi_rarefeat.plugin.evaluation import Evaluation
from ohdsi_rarefeat.plugin.offers import Predicts
from ohdsi_rarefeat.plugin.registry import Entry, installed

MAX_ANALYSES = 200


@dataclass(frozen=True)
class Recipe:
    """A method and the parameters that the study file gives it."""

    name: str
    """What the study file calls it."""
    entry: Entry | None
    """None if its plugin could not be loaded, which `problem` then explains."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    same_as: Mapping[str, str] = field(default_factory=dict)
    """By parameter, the selection whose number of codes it takes."""
    with_ancestors: bool = False
    problem: str = ""

    def make(self, defaults: Mapping[str, Any], **settled: Any) -> Any:
        """The method, with those of the `defaults` that it takes and that the study file leaves open."""
        assert self.entry is not None
        taken = {key: value for key, value in defaults.items() if key in self.entry.parameters}
        return self.entry.cls(**(taken | dict(self.parameters) | settled))

    @property
    def needs(self) -> tuple[str, ...]:
        """The optional libraries that its method imports."""
        return self.entry.cls.needs if self.entry else ()

    @property
    def described_by_name(self) -> str:
        """As in "the model 'ann' of ohdsi-rarefeat 0.1.0"."""
        entry = self.entry
        return f"the {entry.kind} {entry.name!r} of {entry.origin}" if entry else self.name

    def described(self, seed: int) -> str:
        """Every setting that shapes the result, as JSON."""
        settings = self.make({"random_state": seed}).get_params(deep=False)
        settings.pop("n_jobs", None)
        settings |= {parameter: {"same_as": other} for parameter, other in self.same_as.items()}
        settings |= {"with_ancestors": True} if self.with_ancestors else {}
        return json.dumps(settings, default=lambda value: type(value).__name__)


@dataclass(frozen=True)
class Analysis:
    selection: str | None
    aggregator: Recipe | None
    model: Recipe | None

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for recipe in (self.aggregator, self.model) if recipe]

    @property
    def name(self) -> str:
        return "+".join([self.selection or NO_SELECTION, *(recipe.name for recipe in self.recipes)])

    @property
    def about(self) -> dict[str, str | None]:
        """The names of its parts, as the results give them."""
        return {
            "selection": self.selection,
            "aggregator": self.aggregator.name if self.aggregator else None,
            "model": self.model.name if self.model else None,
        }


@dataclass(frozen=True)
class Plan:
    """What is fitted to one data set."""

    selections: dict[str, Recipe]
    """Each comes after those that it refers to."""
    analyses: list[Analysis]
    evaluations: dict[str, Evaluation]

    def only(self, analysis: str) -> Plan:
        """One analysis with the selections that it needs, and no evaluation."""
        analyses = [each for each in self.analyses if each.name == analysis]
        return Plan(_needed(self.selections, {each.selection for each in analyses}), analyses, {})

    @property
    def uses_background(self) -> bool:
        return any(recipe.entry and recipe.entry.cls.uses_background for recipe in self.selections.values())


def plan(study: Study) -> dict[str, Plan]:
    """By data set. Raises for a wrong method, parameter, code or ATLAS definition, so call it before any query."""
    read_codes(study.concept_sets)
    for event in study.events():
        if isinstance(event, AtlasCohort):
            from ohdsi_rarefeat.cohorts.atlas.compiler import compile_definition  # takes a second to import

            compile_definition(event.atlas)
    named = [*study.selections, *(name for analysis in study.analyses for name in analysis.selection)]
    selections = {name: _selection(study, name) for name in dict.fromkeys(named)}
    order = _in_order(selections)
    analyses = {dataset: _analyses(study, dataset, selections) for dataset in study.datasets}
    unused = selections.keys() - {each.selection for found in analyses.values() for each in found}
    evaluations = {name: _evaluation(name) for name in study.all_evaluations}
    ordered = {name: selections[name] for name in order}
    return {
        dataset: Plan(_needed(ordered, unused | {each.selection for each in found}), found, evaluations)
        for dataset, found in analyses.items()
    }


def _needed(ordered: Mapping[str, Recipe], wanted: Iterable[str | None]) -> dict[str, Recipe]:
    """The wanted selections, and those that they refer to."""
    needed = set(wanted)
    for name in reversed(list(ordered)):
        if name in needed:
            needed |= set(ordered[name].same_as.values())
    return {name: recipe for name, recipe in ordered.items() if name in needed}


def recipes_of(plans: Iterable[Plan]) -> Iterator[Recipe]:
    """Every method that the plans fit, as often as it is used."""
    for each in plans:
        yield from each.selections.values()
        yield from (recipe for one in each.analyses for recipe in one.recipes)


def entries_of(study: Study, plans: Iterable[Plan]) -> list[Entry]:
    """The methods and evaluations that a study uses, as far as they could be loaded."""
    evaluations = [installed().find("evaluation", name) for name in study.all_evaluations]
    return [*(recipe.entry for recipe in recipes_of(plans) if recipe.entry), *evaluations]


def libraries_of(plans: Collection[Plan]) -> set[str]:
    """The optional libraries that the plans' methods and evaluations import."""
    return {library for needs in _needs_by_name(plans).values() for library in needs}


def require_libraries(plans: Collection[Plan]) -> None:
    """Raise unless every optional library that the plans need is installed. Extracting needs none of them."""
    lacking = [name for name, needs in _needs_by_name(plans).items() if libraries.missing(needs)]
    libraries.require(libraries_of(plans), f"This study uses {', '.join(lacking)}, so it")


def _needs_by_name(plans: Collection[Plan]) -> dict[str, tuple[str, ...]]:
    evaluations = {name: evaluation.needs for each in plans for name, evaluation in each.evaluations.items()}
    return {recipe.entry.name: recipe.needs for recipe in recipes_of(plans) if recipe.entry} | evaluations


def _evaluation(name: str) -> Evaluation:
    registry = installed()
    try:
        return registry.find("evaluation", name).cls()
    except PluginError as error:
        raise _with_suggestion(error, name, registry.evaluations) from None


def _with_suggestion(error: PluginError, name: str, known: Iterable[str]) -> PluginError:
    """The error already lists the choices, so only a near match is worth adding."""
    hint = suggest(name, known)
    return PluginError(f"{error} {hint}" if hint.endswith("?") else str(error))


def _selection(study: Study, name: str) -> Recipe:
    if name == NO_SELECTION:
        raise InputError(f"{name!r} names the analyses without a selection. Give the selection another name.")
    settings = study.selections.get(name) or SelectionSettings(selector=name)
    given = settings.model_extra or {}
    same_as = {key: each["same_as"] for key, each in given.items() if isinstance(each, dict) and [*each] == ["same_as"]}
    parameters = {key: value for key, value in given.items() if key not in same_as}
    defined = [] if name in study.selections else list(study.selections)
    entry, problem = _find("selector", settings.selector, parameters | dict.fromkeys(same_as, 1), defined)
    return Recipe(name, entry, parameters, same_as, settings.with_ancestors, problem)


def _recipe(study: Study, kind: str, name: str) -> Recipe:
    settings = study.models.get(name) if kind == "model" else None
    method = settings.model if settings else name
    parameters = (settings.model_extra or {}) if settings else {}
    defined = list(study.models) if kind == "model" and not settings else []
    entry, problem = _find(kind, method, parameters, defined)
    return Recipe(name, entry, parameters, problem=problem)


def _find(kind: str, name: str, parameters: dict[str, Any], defined: list[str]) -> tuple[Entry | None, str]:
    """A method's entry, or None and the reason. An error may also suggest one of the study's `defined` names."""
    registry = installed()
    try:
        registry.make(kind, name, parameters)
    except PluginError as error:
        if registry.failures and (kind, name) not in registry.entries:
            # The name may belong to a plugin that failed to load. The other analyses can still run.
            return None, f"The {kind} {name!r} is not available: {', '.join(registry.failures)} failed to load."
        known = [*defined, *(each for of_kind, each in registry.entries if of_kind == kind)]
        raise _with_suggestion(error, name, known) from None
    return registry.find(kind, name), ""


def _in_order(selections: Mapping[str, Recipe]) -> list[str]:
    for recipe in selections.values():
        for other in map(str, recipe.same_as.values()):
            if other not in selections:
                raise InputError(
                    f"{recipe.name!r} has same_as {other!r}, which is no selection. {suggest(other, selections)}"
                )
    try:
        return list(
            TopologicalSorter({name: each.same_as.values() for name, each in selections.items()}).static_order()
        )
    except CycleError as error:
        raise InputError(f"same_as goes in a circle: {' to '.join(error.args[1])}. Give one a number.") from None


def _analyses(study: Study, dataset: str, selections: Mapping[str, Recipe]) -> list[Analysis]:
    found: dict[str, Analysis] = {}
    for analysis in _multiplied_out(study, dataset):
        found[analysis.name] = analysis
        if len(found) > MAX_ANALYSES:
            raise InputError(f"The analyses multiply out to over {MAX_ANALYSES}. Split them over several studies.")
        entry = selections[analysis.selection].entry if analysis.selection else None
        if entry and not analysis.model and not issubclass(entry.cls, Predicts):
            raise InputError(f"The selector {entry.name!r} does not predict by itself. Give its analysis a model.")
    return list(found.values())


def _multiplied_out(study: Study, dataset: str) -> Iterator[Analysis]:
    for each in study.analyses:
        if each.dataset and dataset not in each.dataset:
            continue
        names = dict.fromkeys(each.aggregators)
        aggregators: list[Recipe | None] = [_recipe(study, "aggregator", name) for name in names]
        models: list[Recipe | None] = [_recipe(study, "model", name) for name in dict.fromkeys(each.model)]
        selections: list[str | None] = [*dict.fromkeys(each.selection)]
        for parts in product(selections or [None], aggregators or [None], models or [None]):
            yield Analysis(*parts)
