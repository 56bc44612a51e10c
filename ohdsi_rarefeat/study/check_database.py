"""The half of a site check that needs no cohort: tables, vocabularies, concept sets and codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.inventory import Inventory
from ohdsi_rarefeat.cdm.tables import EVENT_TABLES
from ohdsi_rarefeat.cohorts.code_lists import read_codes
from ohdsi_rarefeat.cohorts.concept_sets import TABLES_OF_DOMAIN
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.cohorts.settings import AtlasCohort, ConceptSet
from ohdsi_rarefeat.core.codes import has_tree, vocabulary_key
from ohdsi_rarefeat.core.codes.vocabularies import usual_name
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.features.atc import ATC, OUTSIDE_ATC
from ohdsi_rarefeat.features.coding import LOST, TABLES_OF_BLOCK, Codebook, codebook
from ohdsi_rarefeat.features.settings import Block
from ohdsi_rarefeat.study.check_concepts import ConceptCheck
from ohdsi_rarefeat.study.check_table import Counts, Finding
from ohdsi_rarefeat.study.extraction import rules_of

MOST_LOST = 0.05
"""The share of a block's rows that may be unusable without a warning."""
_ATHENA = "Load the vocabularies from OHDSI's Athena, or name their schema with --vocabulary-schema."


@dataclass(frozen=True)
class DatabaseCheck:
    study: Study
    cdm: Cdm
    count: Counts

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.cdm, self.study.source_vocabularies)

    @cached_property
    def rules(self) -> Rules:
        return rules_of(self.study, self.inventory)

    @cached_property
    def event_tables(self) -> list[str]:
        """Those that the study reads."""
        groups = [TABLES_OF_DOMAIN[each.domain] for each in self._sets.values()]
        groups += [TABLES_OF_BLOCK[block] for block in self._blocks]
        return [table for table in EVENT_TABLES if any(table in group for group in groups)]

    @cached_property
    def _sets(self) -> dict[str, ConceptSet]:
        named = [event for event in self.study.events() if isinstance(event, str)]
        return {name: each for name, each in self.study.concept_sets.items() if name in named}

    @cached_property
    def _loaded(self) -> set[str]:
        return vocabulary.vocabularies(self.cdm)

    @cached_property
    def _concepts(self) -> ConceptCheck:
        return ConceptCheck(self.inventory, self.count, self._loaded)

    @cached_property
    def _blocks(self) -> list[Block]:
        return list(dict.fromkeys(block for each in self.study.datasets.values() for block in each.blocks))

    def typed_codes(self) -> Iterator[Finding]:
        read_codes(self.study.concept_sets)
        yield from ()

    def version(self) -> Iterator[Finding]:
        described = self.cdm.describe()
        version = described["cdm_version"].strip().lstrip("vV")
        end = described["max_obs_period_end_date"]
        text = f"CDM {version or 'version not stated'}, observed until {end[:-3] or 'no date'}"
        if version[:1].isdigit() and not version.startswith("5"):
            yield Finding("Database", "warning", text, "Studies are written for CDM 5.2 to 5.4. Use such a copy.")
        elif end > date.today().isoformat():
            remedy = "Observation runs into the future. If the dates are shifted, remove index_start and index_end."
            yield Finding("Database", "warning", text, remedy)
        else:
            yield Finding("Database", "ok", text)

    def tables(self) -> Iterator[Finding]:
        empty = [table for table in self.event_tables if self.inventory[table].empty]
        empty += [table for table in ("visit_occurrence", "death") if not self.cdm.count(table)]
        if empty:
            states = (f"{table} is {'empty' if self.cdm.catalog.has(table) else 'missing'}" for table in empty)
            remedy = (
                "The study goes on without their rows. If the site has them, load them or ask for the SELECT right."
            )
            yield Finding("Tables", "warning", ", ".join(states), remedy)
        else:
            yield Finding("Tables", "ok", "Every table that the study reads has rows")

    def vocabularies(self) -> Iterator[Finding]:
        loaded = set(map(vocabulary_key, self._loaded))
        absent = sorted(name for name in self._wanted_vocabularies() if vocabulary_key(name) not in loaded)
        faults = [f"concept lacks {', '.join(absent)}"] if absent else []
        if not loaded:
            faults = ["concept is missing or empty, so concepts have no names and codes are read from source values"]
        if not self.cdm.count("concept_ancestor", "ancestor_concept_id <> descendant_concept_id"):
            faults.append("concept_ancestor is missing or empty, so concepts have no descendants")
        if faults:
            yield Finding("Vocabulary", "warning", "\n".join(faults), _ATHENA)
        else:
            yield Finding("Vocabulary", "ok", f"Has {', '.join(sorted(self._wanted_vocabularies()))}")

    def _wanted_vocabularies(self) -> set[str]:
        """ICD codes need no concepts of their own, since their lists come with the package."""
        wanted = {"SNOMED"} | {
            usual_name(name) for each in self._sets.values() for name in each.codes if not has_tree(name)
        }
        return wanted | ({ATC} if "atc" in self._blocks else set())

    def concept_sets(self) -> Iterator[Finding]:
        cohort = self.study.cohort
        needed = [cohort.entry, self.study.outcome.event, *(criterion.event for criterion in cohort.require)]
        for name, each in self._sets.items():
            yield self._concepts.of_set(name, each, self.rules.sources.resolved[name], is_needed=name in needed)

    def atlas_sets(self) -> Iterator[Finding]:
        cohorts = [event for event in self.study.events() if isinstance(event, AtlasCohort)]
        if cohorts:
            from ohdsi_rarefeat.cohorts.atlas.contents import used_sets  # takes a second to import

            sets = dict.fromkeys(each for cohort in cohorts for each in used_sets(cohort.atlas))
            yield from map(self._concepts.of_atlas_set, sets)

    def codes(self) -> Iterator[Finding]:
        for block in self._blocks:
            settings = next(each for each in self.study.datasets.values() if block in each.blocks)
            book = codebook(self.inventory, settings.model_copy(update={"blocks": (block,)}), self.study.codes)
            yield self._block(block, book)

    def _block(self, block: Block, book: Codebook) -> Finding:
        item = f"Codes: {block}"
        rows = book.readings[block]
        if not rows:
            return Finding(item, "warning", "No rows", f"Load {TABLES_OF_BLOCK[block][0]}, or drop this block.")
        text = self.count.shares(rows)
        tolerated = MOST_LOST * sum(rows.values())
        ambiguous = book.n_ambiguous if block == "diagnoses" else 0
        text += f"\n{self.count.rows(ambiguous)} have an ambiguous source value" if ambiguous else ""
        if ambiguous > tolerated:
            return Finding(item, "warning", text, "List only this site's own vocabularies in source_vocabularies.")
        if rows.get(LOST, 0) > tolerated:
            usable = "Map the rows to concepts" + (", or use `codes: source`" if self.study.codes == "standard" else "")
            return Finding(
                item, "warning", text, f"{usable}. Bare ICD codes need their vocabulary in source_vocabularies."
            )
        if rows.get(OUTSIDE_ATC, 0) > tolerated:
            return Finding(item, "warning", text, f"ATC and concept_ancestor are needed to class drugs. {_ATHENA}")
        return Finding(item, "ok", text)
