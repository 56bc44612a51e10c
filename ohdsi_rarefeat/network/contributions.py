"""Reads from the sites' results what the network score is learned from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from ohdsi_rarefeat.core.codes.equivalence import lineage
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.expressions import Item
from ohdsi_rarefeat.core.measured import MISSING_SUFFIX
from ohdsi_rarefeat.core.validation import explain
from ohdsi_rarefeat.design.primary import Primary
from ohdsi_rarefeat.fitting.linear_score import LinearScore
from ohdsi_rarefeat.fitting.model_files import ModelFile
from ohdsi_rarefeat.fitting.network.sources import Baseline, Contribution, Line, Sources, Term, Update
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.network.sites import Site
from ohdsi_rarefeat.plugin.offers import Linear
from ohdsi_rarefeat.report.run import Row, rows_of


class Collection:
    """Gathers contributions over one list of lines.

    Parameters
    ----------
    primary : Primary
        The analysis whose models are pooled.
    like : ModelFile
        A model whose covariates, and stand-ins for missing measurements, the network score will have.
    """

    def __init__(self, primary: Primary, like: ModelFile) -> None:
        self.primary = primary
        self.like = like
        self.sites: list[Contribution] = []
        self._lines: list[Line] = []
        self._positions: dict[Item, int] = {}

    def sources(self, max_groups: int) -> Sources:
        in_order = sorted(self.sites, key=lambda site: site.database_id)
        return Sources(lines=tuple(self._lines), sites=tuple(in_order), max_groups=max_groups)

    def add(self, site: Site, model: SavedModel | None) -> None:
        """A site's model and update, whichever it has. One that withholds its number of cases cannot be weighed."""
        try:
            contribution = self._contribution(site, model)
        except (ValidationError, ValueError, TypeError) as error:
            fault = explain(error, Contribution) if isinstance(error, ValidationError) else "a value of the wrong kind."
            raise InputError(f"{site.path} cannot join the network score. Leave it out. It has {fault}") from None
        if contribution:
            self.sites.append(contribution)

    def keep(self, earlier: Contribution, lines: Sequence[Line]) -> None:
        """The contribution of a site that sent none this time. Its positions are in `lines`."""
        moved = {at: self._position(lines[at].item, lines[at].ancestors) for at in sorted(earlier.positions)}
        terms = tuple(
            Term(
                included=tuple(moved[at] for at in term.included),
                excluded=tuple(moved[at] for at in term.excluded),
                effect=term.effect,
            )
            for term in earlier.terms
        )
        update = earlier.update and earlier.update.model_copy(
            update={"effects": {moved[at]: effect for at, effect in earlier.update.effects.items()}}
        )
        persons = {moved[at]: count for at, count in earlier.persons.items()}
        self.sites.append(earlier.model_copy(update={"terms": terms, "update": update, "persons": persons}))

    def _contribution(self, site: Site, model: SavedModel | None) -> Contribution | None:
        training = [row for row in self._rows(site, "splits") if row.part == "training" and row.cases and row.non_cases]
        updated = self._rows(site, "network_update")
        if not training or not (model or updated):
            return None
        return Contribution(
            database_id=site.id,
            round=site.study.round,
            cases=training[0].cases,
            non_cases=training[0].non_cases,
            persons=dict(self._persons(site, model, updated)),
            baseline=self._baseline(model) if model else None,
            terms=tuple(self._terms(model)) if model else (),
            is_sparse=bool(model and isinstance(model.estimator, LinearScore) and model.estimator.is_sparse),
            update=self._update(site, updated) if updated else None,
        )

    def _persons(self, site: Site, model: SavedModel | None, updated: Sequence[Row]) -> Iterable[tuple[int, int]]:
        """The position of each line whose training persons the site has shared, with their number."""
        lines = []
        if model:
            listed = (row for row in self._rows(site, "selected_groups") if row.selection == self.primary.selection)
            lines += [(row, model.file.with_ancestors) for row in listed]
        lines += [(row, False) for row in updated]
        # Counts are rounded down, so the middle of their step is the better guess.
        half_step = int(site.run.min_cell_count) // 2
        for row, is_branch in lines:
            if (row.code_persons or 0) > 0:
                yield self._line_of(row, is_branch=is_branch), row.code_persons + half_step

    def _rows(self, site: Site, table: str) -> list[Row]:
        rows = site[table]
        return rows_of(rows[rows.dataset == self.primary.dataset])

    def _terms(self, model: SavedModel) -> Iterable[Term]:
        """A feature that counts its codes is taken as their presence."""
        assert isinstance(model.estimator, Linear)

        def position(item: Item) -> int:
            return self._position(replace(item, with_descendants=item.with_descendants or model.file.with_ancestors))

        for parts, effect in zip(model.inputs.sources, model.estimator.coef_.tolist(), strict=False):
            if effect:
                expression = model.inputs.expression_of(parts)
                included = tuple(map(position, expression.included))
                excluded = tuple(map(position, expression.excluded))
                yield Term(included=included, excluded=excluded, effect=effect)

    def _baseline(self, model: SavedModel) -> Baseline:
        assert isinstance(model.estimator, Linear)
        names = model.file.covariates
        coefficients = np.asarray(model.estimator.coef_)[len(model.inputs.sources) :]
        covariates = dict(zip(names, coefficients.tolist(), strict=True))
        for name, own in model.file.measured.items():
            if name in self.like.measured and name + MISSING_SUFFIX in covariates:
                # Those without a value keep their risk when the network's stand-in replaces the site's.
                moved = own.stand_in - self.like.measured[name].stand_in
                covariates[name + MISSING_SUFFIX] += covariates[name] * moved
        return Baseline(intercept=float(model.estimator.intercept_), covariates=covariates)

    def _update(self, site: Site, lines: Sequence[Row]) -> Update:
        terms = self._rows(site, "network_baseline")
        of_kind = {row.kind: row.coefficient for row in terms}
        covariates = {row.term: row.coefficient for row in terms if row.kind == "covariate"}
        baseline = Baseline.model_validate({"intercept": of_kind.get("intercept"), "covariates": covariates})
        effects = {self._line_of(row): row.effect for row in lines if row.effect}
        return Update.model_validate({"baseline": baseline, "slope": of_kind.get("slope"), "effects": effects})

    def _line_of(self, row: Row, *, is_branch: bool = False) -> int:
        """The position of a row of `selected_groups` or `network_update`. Only the latter has a block."""
        item = Item(
            vocabulary=row.vocabulary,
            code=row.code,
            window=row.time_window,
            with_descendants=bool(row.with_descendants) or is_branch,
            name=row.code_name,
            concept_id=row.concept_id or 0,
            standard_concepts=tuple(map(int, row.standard_concepts.split())),
            level=row.code_level or 0,
            block=getattr(row, "block", ""),
        )
        return self._position(item, row.ancestors.split())

    def _position(self, item: Item, ancestors: Sequence[str] = ()) -> int:
        """The first site to name a line describes it. A later one may add its block."""
        item = replace(item, excluded=False)
        at = self._positions.setdefault(item, len(self._lines))
        if at == len(self._lines):
            above = tuple(ancestors) or lineage(item.vocabulary, item.code)[1:]
            self._lines.append(Line(item=item, ancestors=above))
        elif item.block and not self._lines[at].item.block:
            known = self._lines[at]
            self._lines[at] = known.model_copy(update={"item": replace(known.item, block=item.block)})
        return at
