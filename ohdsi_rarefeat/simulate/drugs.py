"""Stand-ins for RxNorm ingredients and products, under real ATC classes (WHO Collaborating Centre, Oslo).

`atc.tsv` lists real drugs. Invented ones, named as such, make up the long tail of a real pharmacy.
"""

from collections import defaultdict
from importlib.resources import files

from ohdsi_rarefeat.core.codes import code_tree
from ohdsi_rarefeat.simulate.concepts import Concept, Concepts

_LEVELS = {1: "ATC 1st", 3: "ATC 2nd", 4: "ATC 3rd", 5: "ATC 4th", 7: "ATC 5th"}
_FORMS = {
    "A10A": "Injectable Solution",
    "B01AB": "Injectable Solution",
    "B03X": "Injectable Solution",
    "M02": "Topical Gel",
    "R03": "Inhalation Powder",
    "S01": "Ophthalmic Solution",
}
_STRENGTHS = ("low", "medium", "high")
_INVENTED_NUMBERS = range(66, 100)  # the last two digits of their codes
_OUTSIDE_ATC = ("fish oil", "ginkgo leaf extract", "turmeric extract")


def add_drugs(concepts: Concepts) -> dict[str, list[int]]:
    """Return the code numbers of each drug, by ATC code (or by name, for a drug outside ATC).

    They are its products and, for a drug with one ingredient, last the ATC concept itself.
    """
    lines = files(__package__).joinpath("atc.tsv").read_text(encoding="utf-8").splitlines()
    names = dict(line.split("\t") for line in lines)
    invented = [f"{group}{number}" for number in _INVENTED_NUMBERS for group in names if len(group) == 5]
    names |= {code: f"invented drug {code}" for code in invented if code not in names}
    classes = _add_classes(concepts, names)
    substances = {code: name for code, name in names.items() if len(code) == 7}
    ingredients = _add_ingredients(concepts, substances, classes)
    drugs = {}
    for code, name in (substances | {name: name for name in _OUTSIDE_ATC}).items():
        parts = [ingredients[part] for part in name.split(" and ")]
        form = next((form for prefix, form in _FORMS.items() if code.startswith(prefix)), "Oral Tablet")
        parents = [*parts, classes[code]] if code in classes else parts
        titles = [f"{name.replace(' and ', ' / ')} {form}, {strength} strength" for strength in _STRENGTHS]
        products = [_add_rxnorm(concepts, title, "Clinical Drug", parents) for title in titles]
        drugs[code] = [concepts.add_code(product, (product,)) for product in products]
        if code in classes and len(parts) == 1:
            drugs[code].append(concepts.add_code(classes[code], (parts[0],)))
    return drugs


def is_invented(drug: str) -> bool:
    return drug[5:].isdigit() and int(drug[5:]) in _INVENTED_NUMBERS


def _add_classes(concepts: Concepts, names: dict[str, str]) -> dict[str, int]:
    ids: dict[str, int] = {}
    for code, name in names.items():
        parent = code_tree("ATC").parent(code)
        concept = Concept(name, "Drug", "ATC", _LEVELS[len(code)], "C", code)
        ids[code] = concepts.add(concept, [ids[parent]] if parent else [])
    return ids


def _add_ingredients(concepts: Concepts, substances: dict[str, str], classes: dict[str, int]) -> dict[str, int]:
    """An ingredient lies under each of its own classes, such as oral and topical, but not under its combinations."""
    parents: dict[str, list[int]] = defaultdict(list, {name: [] for name in _OUTSIDE_ATC})
    for code, name in substances.items():
        if " and " not in name:
            parents[name].append(classes[code])
    return {name: _add_rxnorm(concepts, name, "Ingredient", above) for name, above in parents.items()}


def _add_rxnorm(concepts: Concepts, name: str, kind: str, parents: list[int]) -> int:
    return concepts.add(Concept(name, "Drug", "RxNorm", kind, "S", f"SIM-{len(concepts.by_id)}"), parents)
