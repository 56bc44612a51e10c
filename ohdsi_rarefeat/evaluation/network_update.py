"""The tables of a site's update to the network score."""

from collections.abc import Iterator, Sequence

from ohdsi_rarefeat.core.naming import has_several_windows, item_columns
from ohdsi_rarefeat.core.split import Split
from ohdsi_rarefeat.core.tables import SMALLEST_CELL, Piece, Row, total_of
from ohdsi_rarefeat.fitting.network.update import SiteUpdate
from ohdsi_rarefeat.results.gate.groups import Describer
from ohdsi_rarefeat.results.schema import built_in


def update_pieces(update: SiteUpdate, split: Split, covariates: Sequence[str]) -> Iterator[Piece]:
    """`covariates` are the names of the network score's."""
    n_persons = split.outcome.n_persons(split.training)
    terms = [("intercept", ""), *(("covariate", name) for name in covariates), ("slope", "")]
    values = [update.fit.intercept, *update.fit.covariate_coef]
    yield (
        built_in("network_baseline"),
        [
            {"kind": kind, "term": name or kind, "coefficient": value, SMALLEST_CELL: n_persons}
            for (kind, name), value in zip(terms, values, strict=True)
        ],
    )
    yield built_in("network_update"), list(_line_rows(update, split, n_persons))


def _line_rows(update: SiteUpdate, split: Split, n_persons: int) -> Iterator[Row]:
    describer = Describer.of_training(split, with_ancestors=False)
    several_windows = has_several_windows(split.dataset)
    for line, effect in zip(update.chosen.tolist(), update.effects.tolist(), strict=True):
        node = update.lines.nodes[line]
        item = describer.without_rare_mappings(node, update.lines.item(describer.resolver, line))
        persons = int(update.lines.n_persons[line])
        yield item_columns(item, several_windows) | {
            "block": item.block,
            "standard_concepts": " ".join(map(str, item.standard_concepts)),
            "ancestors": describer.ancestor_codes(node),
            "code_persons": persons,
            total_of("code_persons"): n_persons,
            "effect": effect,
            SMALLEST_CELL: persons,
        }
