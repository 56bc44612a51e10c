"""A package's README, protocol, site settings and script."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ohdsi_rarefeat import __version__
from ohdsi_rarefeat.cohorts.events import label_of
from ohdsi_rarefeat.design.plan import plan, recipes_of
from ohdsi_rarefeat.design.primary import primary_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation.cohort import described
from ohdsi_rarefeat.exports.cohort_files import ExportedCohort
from ohdsi_rarefeat.fitting.network.score_files import groups_of
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.network.carried_groups import PARAMETER, given_groups
from ohdsi_rarefeat.network.requirements import Software
from ohdsi_rarefeat.results.schema import NETWORK

TEMPLATES = {
    "README.md": "readme.md.jinja",
    "documents/protocol.md": "protocol.md.jinja",
    "site.example.yaml": "site.yaml.jinja",
    "run_study.py": "run_study.py.jinja",
    ".gitignore": "gitignore.jinja",
}
_SET_BY_THE_RUN = ("random_state", "n_jobs")


def documents(
    study: Study, cohorts: Sequence[ExportedCohort], saved: Mapping[str, SavedModel], needed: Software, has_plp: bool
) -> dict[str, str]:
    """By file name."""
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        finalize=as_markdown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    outcomes = [each.outcome for each in study.each_outcome().values()]
    label = partial(label_of, sets=study.concept_sets)
    facts = {
        "study": study,
        "title": study.title or study.name,
        "target": label_of(study.cohort.entry, study.concept_sets),
        "outcome": " or ".join(dict.fromkeys(label(each.event) for each in outcomes)),
        "outcomes": outcomes,
        "label": label,
        "cohorts": cohorts,
        "datasets": {name: described(each, repeats=study.cohort.repeats) for name, each in study.datasets.items()},
        "methods": list(dict.fromkeys(_methods(study))),
        "plans": plan(study),
        "primary": primary_of(study),
        "given": {name: groups for name in study.selections if (groups := given_groups(study, name))},
        "saved": {name: model for name, model in saved.items() if name != NETWORK},
        "score": saved.get(NETWORK),
        "score_groups": groups_of(saved[NETWORK]) if NETWORK in saved else [],
        "software": needed,
        "has_plp": has_plp,
        "version": __version__,
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
    }
    return {name: environment.get_template(template).render(facts) for name, template in TEMPLATES.items()}


def as_markdown(value: Any) -> str:
    """Text that Markdown shows as it is, on one line.

    >>> print(as_markdown("<b>mci_ad</b> | _x_"))
    &lt;b>mci_ad&lt;/b> \\| \\_x\\_
    """
    text = re.sub(r"\s+", " ", str(value)).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _methods(study: Study) -> Iterator[tuple[str, ...]]:
    """Each method's kind, name in the study, source, description and parameters, defaults included."""
    for recipe in recipes_of(plan(study).values()):
        assert recipe.entry is not None
        entry = recipe.entry
        is_given = entry.kind == "selector" and given_groups(study, recipe.name)
        values = {
            key: json.dumps(value, default=repr) for key, value in (entry.parameters | dict(recipe.parameters)).items()
        }
        values |= {key: f"the number of codes that {other} selects" for key, other in recipe.same_as.items()}
        values |= {"with_ancestors": "true"} if recipe.with_ancestors else {}
        values |= {PARAMETER: "see below"} if is_given else {}
        listed = ", ".join(f"{key} = {value}" for key, value in values.items() if key not in _SET_BY_THE_RUN)
        yield entry.kind, recipe.name, f"{entry.name}, {entry.origin}", entry.description, listed
