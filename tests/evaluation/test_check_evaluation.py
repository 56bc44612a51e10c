"""`check_evaluation` passes the built-in evaluations, and catches one with a single deliberate fault."""

import numpy as np
import pytest

from ohdsi_rarefeat.core.errors import NotEstimableError, PluginError
from ohdsi_rarefeat.core.tables import Column, Table
from ohdsi_rarefeat.plugin import Evaluation
from ohdsi_rarefeat.plugin.registry import installed
from ohdsi_rarefeat.testing import check_evaluation

SIZES = Table("sizes", (Column("analysis", "text", key=True), Column("rows", "count")))


class Sound(Evaluation):
    tables = (SIZES,)

    def tabulate(self, fitted, name):
        yield SIZES, [{"analysis": analysis, "rows": len(scores)} for analysis, scores in fitted.scores.items()]


def faulty(**members):
    return type("Faulty", (Sound,), members)


def sorts_the_scores(self, fitted, name):
    for scores in fitted.scores.values():
        scores.sort()
    return []


def flips_an_outcome(self, selection, split):
    split.dataset.rows.loc[0, "outcome"] ^= 1


def needs_an_analysis(self, fitted, name):
    yield SIZES, [{"analysis": next(iter(fitted.analyses), None).lower(), "rows": 100}]


def needs_many_cases(self, analysis):
    risks = np.sort(analysis.log_odds(analysis.split.training & (analysis.split.dataset.y == 1)))
    return {"twentieth": risks[20]}


def refuses(self, fitted, name):
    raise NotEstimableError("There is too little.")


FAULTS = {
    "`tables` must be a tuple": faulty(tables=SIZES),
    "ordinary data, `tabulate`.*not among its `tables`": faulty(tables=()),
    "ordinary data, `tabulate`.*secret": faulty(tabulate=lambda *_: [(SIZES, [{"analysis": "a", "secret": 1}])]),
    "`tabulate` must not change its inputs": faulty(tabulate=sorts_the_scores),
    "`measure_selection` must not change its inputs": faulty(measure_selection=flips_an_outcome),
    "`measure` must give one result": faulty(measure=lambda *_: {"noise": np.random.default_rng().random()}),
    "`measure` raised.*must measure numbers": faulty(measure=lambda *_: {"word": "high"}),
    "no analyses, `tabulate` raised AttributeError": faulty(tabulate=needs_an_analysis),
    "too few cases, `measure` raised IndexError": faulty(measure=needs_many_cases),
    "ordinary data, `tabulate` raised NotEstimableError": faulty(tabulate=refuses),
    "`section` raised AttributeError": faulty(section=lambda self, run: [run.rows("plugin_sizes")[0].persons]),
    "`section` must yield blocks": faulty(section=lambda self, run: ["Plain text"]),
}


@pytest.mark.parametrize("name", installed().evaluations)
def test_every_built_in_evaluation_keeps_the_contract(name):
    check_evaluation(installed().evaluations[name].cls)


def test_an_evaluation_may_refuse_a_study_without_analyses_and_is_not_left_registered():
    def tabulate(self, fitted, name):
        return Sound.tabulate(self, fitted, name) if fitted.scores else refuses(self, fitted, name)

    before = list(installed().evaluations)
    check_evaluation(faulty(tabulate=tabulate))
    assert list(installed().evaluations) == before


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    with pytest.raises(PluginError, match=f"^Faulty breaks the contract: .*{message}"):
        check_evaluation(FAULTS[message])
