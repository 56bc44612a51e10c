"""What was done, with which settings, and where a TRIPOD+AI checklist can point."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import yaml

from ohdsi_rarefeat.cohorts.settings import ConceptSet
from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.plugin.registry import description_of
from ohdsi_rarefeat.report.blocks import Block, Fold, Listing, Section, Table, Text
from ohdsi_rarefeat.report.formats import capital, plural
from ohdsi_rarefeat.report.page import asset
from ohdsi_rarefeat.report.plain import visits_in
from ohdsi_rarefeat.report.run import Run
from ohdsi_rarefeat.report.sections.covariates import definitions

_TESTS = "Intervals are at 95%. Tests are two-sided, and the p values shown are not adjusted for their number."
_CONFIRMATION = (
    "Only the groups of the primary selection can be confirmed. Their risk ratios on the validation persons are tested "
    "by Holm's method at a family-wise error of 5%, in which a group with too few persons for a ratio also counts as a "
    "test. If the selector tests its groups on the training persons, Holm's method gets 2.5%, and the other 2.5% goes "
    "to the groups that pass the selector's test and whose validation ratio points the same way."
)


def methods(run: Run) -> Iterator[Block]:
    yield Fold("What was done, in the terms of a methods section", list(_description(run)), printed=True)
    yield Fold("How events were defined", [_event_table(run)], printed=True)
    yield Fold("The analyses, and their names in the study file", [_analysis_table(run)])
    yield Fold("Methods and their settings", [_method_table(run)])
    yield Fold("The study file, with every setting", [Listing(run.study_file)])


def _description(run: Run) -> Iterator[Block]:
    if run.has_database:
        yield Text(_source(run), "Data source.")
        yield Text(_participants(run), "Participants and outcome.")
    if run.parts:
        yield Text(_predictors(run), "Predictors.")
        yield Text(_validation(run), "Validation.")
    measures = [description_of(type(each)) for each in run.evaluations.values()]
    if measures and run.parts:
        yield Text(" ".join([*measures, _TESTS]), "Statistics.")
    if run.rows("selected_groups"):
        yield Text(_CONFIRMATION, "Confirmed groups.")
    study = run.study
    yield Text(
        f"The study ran with ohdsi_rarefeat {study.package_version}, the seed {study.seed} and a minimum cell count of "
        f"{study.min_cell_count:,}. Its design hash begins {study.design_hash[:16]}. This report was built from the "
        "shareable results alone.",
        "Software.",
    )


def _analysis_table(run: Run) -> Table:
    names = {row.analysis: part.name_of(row.analysis) for part in run.parts for row in part.rows("performance")}
    columns = {"In this report": names.__getitem__, "In the study file and the results": str}
    return Table.of("", list(names), columns, sortable=False)


def _source(run: Run) -> str:
    site = run.site
    facts = {
        "Holder": site.cdm_holder,
        "OMOP CDM version": site.cdm_version,
        "Release": site.cdm_release_date,
        "Vocabulary": site.vocabulary_version,
        "Last month of observation": site.max_obs_period_end_date[:7],
    }
    known = [f"{name}: {value}" for name, value in facts.items() if value]
    sentences = [site.cdm_source_name or f"The database {site.database_id}", site.source_description, *known]
    return " ".join(f"{each.rstrip('.')}." for each in sentences if each)


def _participants(run: Run) -> str:
    rules = "; ".join(row.description[:1].lower() + row.description[1:] for row in run.rows("attrition"))
    cohort = run.settings.cohort
    end = "the end of " if cohort.index == "end" else ""
    included = "A random sample of the eligible persons" if cohort.sample else "Every eligible person"
    return (
        f"The index date is that of {end}{'each' if cohort.repeats else 'a'} record of {run.study.target}. "
        + (f"The rules of entry are: {rules}. " if rules else "")
        + f"The outcome is {run.study.outcome} {run.horizon}. {included} was included."
    )


def _predictors(run: Run) -> str:
    coding = "standard concept" if run.settings.codes == "standard" else "source code"
    text = f"Every {coding} in a data set is a candidate, coded as present or absent."
    return f"{text} {definitions(run)}"


def _validation(run: Run) -> str:
    study = run.study
    text = (
        f"For validation, {run.held_out} were held out. Codes were selected, and models tuned and fitted, on the other "
        "persons alone."
    )
    if study.cv_repeats:
        text += (
            f" The study was also cross-validated over all persons ({study.cv_folds} folds, "
            f"{plural(study.cv_repeats, 'repeat')}), with everything refitted in each fold. Those intervals and tests "
            "use Nadeau and Bengio's correction."
        )
    return text


def _event_table(run: Run) -> Table:
    sets = run.settings.concept_sets
    columns = {
        "Event": lambda name: capital(sets[name].label or name),
        "Source codes, with their sub-codes": lambda name: _source_codes(sets[name]),
        "Standard concepts": lambda name: _concepts(sets[name]),
    }
    note = "A record counts by either. The numbers are OMOP concept ids, which athena.ohdsi.org looks up."
    has_ids = any(event.listed_concepts and event.domain != "visit" for event in sets.values())
    return Table.of("", list(sets), columns, note if has_ids else "", sortable=False)


def _source_codes(event: ConceptSet) -> str:
    return "; ".join(
        f"{vocabulary} {', '.join(_with_name(vocabulary, code) for code in codes)}"
        for vocabulary, codes in event.codes.items()
    )


def _with_name(vocabulary: str, text: str) -> str:
    """From the bundled lists. A site's own vocabulary may hold just the codes that it uses, so its names stay there.

    >>> _with_name("ICD10CM", "I10"), _with_name("ICD10CM", "I21.0-I21.3")
    ('I10 (Essential (primary) hypertension)', 'I21.0-I21.3')
    """
    tree = code_tree(vocabulary)
    code = tree.spell(text)
    name = tree.name(code)
    return text if "-" in text or name == code else f"{text} ({name})"


def _concepts(event: ConceptSet) -> str:
    kinds = {
        "with descendants": event.concepts,
        "alone": event.exact_concepts,
        "excluded, with descendants": event.excluded_concepts,
        "excluded alone": event.excluded_exact_concepts,
    }
    named = visits_in if event.domain == "visit" else _joined
    return "; ".join(f"{named(concepts)} ({kind})" for kind, concepts in kinds.items() if concepts)


def _joined(concepts: Iterable[int]) -> str:
    return ", ".join(map(str, concepts))


def _method_table(run: Run) -> Table:
    columns = {
        "Step": lambda row: capital(row.kind),
        "Name": lambda row: row.name,
        "Method": lambda row: f"{row.method}, from {row.origin}. {row.description}",
        "Settings": lambda row: _settings(json.loads(row.parameters or "{}")),
    }
    return Table.of("", run.rows("methods"), columns, sortable=False)


def _settings(parameters: dict[str, Any]) -> str:
    return ", ".join(f"{name}\xa0=\xa0{json.dumps(value, default=str)}" for name, value in parameters.items())


@cache
def _tripod_items() -> dict[str, dict[str, Any]]:
    return yaml.safe_load(asset("tripod.yaml"))


def checklist(run: Run, sections: list[Section]) -> Iterator[Block]:
    """An item is credited to the report only if this run has the section and the values for it."""
    if not (run.has_database and any(part.ranked for part in run.parts)):
        return
    titles = {section.id: section.title for section in sections if section.blocks}
    rows = []
    for item, entry in _tripod_items().items():
        needed, _, column = entry.get("needs", "study.seed").partition(".")
        has_values = any(getattr(row, column) is not None for row in run.rows(needed))
        where = "; ".join(titles[id] for id in entry.get("in", ()) if id in titles and has_values)
        rows.append(
            (str(item), entry["topic"], where, entry.get("add", "") if where else entry.get("else", "All of it."))
        )
    about = Text(
        "TRIPOD+AI is the reporting guideline for prediction models (Collins and others, BMJ 2024, "
        "doi:10.1136/bmj-2023-078378). The topics below are abridged; complete the official checklist for a paper."
    )
    table = Table("", ["Item", "Topic", "In this report", "For the authors to add"], rows, sortable=False)
    yield Fold("For authors of a paper: where each item is", [about, table])
