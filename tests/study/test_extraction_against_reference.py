"""Both built-in studies give the same on DuckDB, on PostgreSQL and in plain Python."""

from collections import Counter

import pytest

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import EmptyCohortError
from tests.support import reference
from tests.support.extractions import ancestors_of, assert_same_extraction, code_sets, extract_quietly, outcomes
from tests.support.generated import dates_as_datetimes, generated_cdm

STEPS = {
    "mci_ad": ["dates", "observed", "birth", "age", "washout", "excluded", "died", "left"],
    "cad_mortality": ["dates", "observed", "birth", "required", "excluded"],
}
FLIPPED = {"mci_ad": "include_all_outcomes", "cad_mortality": "require_time_at_risk"}
# Seed, persons, missing tables, codes, whether the study's follow-up option is turned on.
LARGE = [
    (0, 300, (), "source", False),
    (1, 300, (), "source", True),
    (2, 300, (), "standard", False),
    (3, 200, ("concept_ancestor",), "source", True),
    (4, 200, ("concept", "concept_ancestor"), "source", False),
    (5, 200, ("concept", "observation", "measurement"), "standard", True),
]
SMALL = [(seed, 1 + seed % 4, (), "source", seed % 2 == 0) for seed in range(6, 16)]


def expected_of(name, cdm, coding, flipped):
    return getattr(reference, name)(cdm, coding=coding, **{FLIPPED[name]: flipped})


@pytest.fixture(scope="module", params=LARGE + SMALL, ids=lambda case: f"seed{case[0]}")
def site(request, tmp_path_factory):
    seed, persons, without, coding, flipped = request.param
    cdm = generated_cdm(seed, persons, without=without)
    statements = dates_as_datetimes(cdm) if seed % 2 else ()
    return cdm, cdm.write(tmp_path_factory.mktemp("site") / "cdm.duckdb", *statements), coding, flipped


@pytest.fixture(scope="module", params=STEPS)
def case(request, site):
    """The study, the file, the reference's result, and DuckDB's (None if the cohort is empty)."""
    (cdm, path, coding, flipped), name = site, request.param
    flat = {f"datasets.{each}.with_ancestors": False for each in rf.load_study(name).datasets}
    study = rf.load_study(name, {"codes": coding, f"outcome.{FLIPPED[name]}": flipped, **flat})
    return study, path, expected_of(name, cdm, coding, flipped), extraction_or_none(study, path)


def extraction_or_none(study, address, **schemas):
    try:
        return extract_quietly(study, address, **schemas)
    except EmptyCohortError:
        return None


def test_duckdb_equals_the_reference(case):
    study, _, expected, found = case
    if found is None:
        assert not expected.members
        return
    attrition = found.cohort.attrition
    assert attrition.removed.tolist() == [0, *(expected.attrition[step] for step in STEPS[study.name])]
    assert attrition.persons.iloc[-1] == len(expected.members)
    members = found.cohort.members
    index_dates = members.index_day.to_numpy().astype("datetime64[D]").tolist()
    assert list(zip(members.person_id, index_dates, strict=True)) == list(expected.members.items())
    for name, rows in expected.datasets.items():
        data = found[name]
        ours = zip(data.rows.person_id, data.rows.index_date.dt.date, outcomes(data), code_sets(data), strict=True)
        assert list(ours) == [row[:4] for row in rows]
        assert data.covariates.to_numpy().ravel().tolist() == pytest.approx([x for row in rows for x in row[4]])
        assert data.X.shape[1] == len(set().union(*(row[3] for row in rows)))


def test_the_hierarchy_is_clinical_and_holds_the_read_codes(case):
    *_, found = case
    for data in (found or {}).values():
        assert not data.hierarchy.nodes.vocabulary.isin(["MedDRA", "SPL"]).any()
        assert not data.hierarchy.nodes.duplicated(["vocabulary", "code", "window"]).any()
        mappings = data.hierarchy.mappings
        read = mappings[data.hierarchy.nodes.vocabulary.to_numpy()[mappings.node] == "Read"]
        for node, name in zip(read.node, read.name, strict=True):
            assert name.removeprefix("Name of ") in ancestors_of(data, data.features.code[node])


def test_postgres_equals_duckdb(case, postgres):
    study, path, _, found = case
    on_server = extraction_or_none(study, postgres.url, cdm_schema=postgres.copy(path))
    if found is None:
        assert on_server is None
        return
    assert_same_extraction(on_server, found)
    assert on_server.cohort.counts == found.cohort.counts
    assert [data.counts for data in on_server.values()] == [data.counts for data in found.values()]


@pytest.mark.parametrize("name", STEPS)
def test_the_generated_cdms_reach_every_rule_and_label(name):
    results = [expected_of(name, generated_cdm(*case[:2]), *case[3:]) for case in LARGE[:3]]
    assert all(set(result.attrition) == set(STEPS[name]) and len(result.members) > 30 for result in results)
    for dataset in results[0].datasets:
        labels = Counter(row[2] for result in results for row in result.datasets[dataset])
        assert min(labels[True], labels[False]) >= 3
    assert sum(bool(expected_of(name, generated_cdm(*case[:2]), *case[3:]).members) for case in SMALL) >= 3
