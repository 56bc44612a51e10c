"""A person keeps their side of the split, and a checkpoint is used only while it is whole and current."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.expressions import Expression
from ohdsi_rarefeat.design.settings import ValidationSettings
from ohdsi_rarefeat.fitting import fingerprints
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.fitting.storing import load_fit, save_fit
from ohdsi_rarefeat.plugin.fits import AnalysisFit, Group, Measurement, SelectionFit


def dataset(ids, outcomes):
    frame = pd.DataFrame({"id": ids, "code": "I10"})
    return rf.Dataset.from_long(frame, vocabulary="ICD10", outcomes=dict(zip(ids, outcomes, strict=True)))


@given(st.sets(st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=30), st.integers(0, 2**63 - 1), st.randoms())
def test_a_side_depends_only_on_the_seed_and_the_id(ids, seed, random):
    def by_the_book(person):
        digest = hashlib.blake2b(b"%d" % person, digest_size=8, key=seed.to_bytes(8, "big")).hexdigest()
        return int(digest, 16) < 0.3 * 2**64

    splitter = Splitter(ValidationSettings(), seed)
    for kept in (sorted(ids), sorted(ids)[1:]):
        (split,) = splitter.splits(dataset(kept, [random.randint(0, 1) for _ in kept]), 5)
        assert split.held_out.tolist() == [by_the_book(person) for person in kept]


def test_the_asked_share_is_held_out_and_seeds_are_unrelated():
    first, second = (Splitter(ValidationSettings(), seed).is_held_out(np.arange(20_000)) for seed in (1, 2))
    assert first.mean() == pytest.approx(0.3, abs=0.01)
    assert second[first].mean() == pytest.approx(0.3, abs=0.02)


def test_the_digest_of_a_data_set_covers_its_values():
    data = dataset([1, 2], [0, 1])
    assert fingerprints.of_dataset(data) == fingerprints.of_dataset(dataset([1, 2], [0, 1]))
    assert fingerprints.of_dataset(data) != fingerprints.of_dataset(replace(data, X=data.X * 2))


def test_a_checkpoint_with_any_byte_damaged_is_either_unharmed_or_not_used(tmp_path):
    prediction = AnalysisFit(
        scores=np.array([0.5, -1.0]), measurements={"own": Measurement(values={"n": np.arange(3)})}
    )
    group = Group(Expression.parse(["ICD10:I10 and below"]), "Hypertension", [0], {"direction": 1.0})
    path = tmp_path / "fit.npz"
    save_fit(path, SelectionFit(chosen=[[0]], groups=[group], prediction=prediction))
    whole = path.read_bytes()
    expected = repr(load_fit(path, SelectionFit))
    assert "Hypertension" in expected
    found = set()
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :])
        found.add(repr(load_fit(path, SelectionFit)))
    assert found == {expected, "None"}
