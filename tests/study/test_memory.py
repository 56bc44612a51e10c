import re

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.features import datasets
from ohdsi_rarefeat.study import memory
from tests.support.studies import quick_study


@pytest.fixture
def fetched(monkeypatch):
    """The size of each cohort whose codes are fetched, where a matrix entry costs a megabyte."""
    sizes = []
    fetch_events = datasets.fetch_events

    def noting(cohort, *arguments):
        sizes.append(len(cohort.members))
        return fetch_events(cohort, *arguments)

    monkeypatch.setattr(datasets, "fetch_events", noting)
    monkeypatch.setattr(memory, "PILOT_PERSONS", 300)
    monkeypatch.setattr(memory, "_HELD_PER_ENTRY", 1e6)
    return sizes


def test_too_little_memory_is_foreseen_from_a_sample(fetched, simulated_cdm, tmp_path, monkeypatch):
    study = quick_study(selections={}, analyses=[])
    with rf.connect(simulated_cdm) as cdm:
        needed = memory.estimated_bytes(study, rf.extract(study, cdm))
        [n_members] = fetched
        monkeypatch.setattr(memory, "available_bytes", lambda: needed // 2)
        with pytest.raises(memory.TooLittleMemoryError) as refusal:
            rf.run(study, cdm, tmp_path)
        assert rf.check(study, cdm).table.set_index("item").status["Memory"] == "problem"
        assert fetched == [n_members, 300, 300]
        assert float(re.findall(r"about (\S+) GB", str(refusal.value))[0]) == pytest.approx(needed / 1e9, rel=0.1)

        monkeypatch.setattr(memory, "available_bytes", lambda: needed)
        assert rf.check(study, cdm).can_run
