"""Extractions as plain values, to compare."""

import warnings

import pandas as pd

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatWarning
from tests.support.tiny_cdm import TinyCdm


def extract_quietly(study, address, **schemas):
    """For CDMs so small that some block may well be empty."""
    with rf.connect(address, **schemas) as cdm, warnings.catch_warnings():
        warnings.simplefilter("ignore", RarefeatWarning)
        return rf.extract(study, cdm)


def code_sets(data):
    """For each row, the set of its columns as VOCABULARY:code."""
    assert (data.X.data == 1).all()
    keys = (data.features.vocabulary + ":" + data.features.code).to_numpy()
    return [set(keys[data.X.indices[a:b]]) for a, b in zip(data.X.indptr, data.X.indptr[1:], strict=False)]


def outcomes(data):
    return [None if pd.isna(value) else int(value) for value in data.rows.outcome]


def assert_same_extraction(ours, theirs):
    """Attrition, rows, covariates, matrices and hierarchies are identical, in the same order."""
    pd.testing.assert_frame_equal(ours.cohort.attrition, theirs.cohort.attrition)
    assert list(ours) == list(theirs)
    for a, b in zip(ours.values(), theirs.values(), strict=True):
        pd.testing.assert_frame_equal(a.rows, b.rows, check_exact=True)
        pd.testing.assert_frame_equal(a.covariates, b.covariates, check_exact=True)
        pd.testing.assert_frame_equal(a.hierarchy.nodes, b.hierarchy.nodes)
        assert (a.X != b.X).nnz == 0
        assert (a.background is None) == (b.background is None)
        assert a.background is None or (a.background != b.background).nnz == 0
        assert (a.hierarchy.parents != b.hierarchy.parents).nnz == 0


def extract_tiny(cdm, folder, overrides=(), *statements, study="mci_ad"):
    """A built-in study, with some settings changed, on a TinyCdm to which some SQL has been applied."""
    path = folder / f"cdm_{len(list(folder.iterdir()))}.duckdb"
    return extract_quietly(rf.load_study(study, overrides), cdm.write(path, *statements))


def mci_members(*persons):
    """A TinyCdm whose persons enter `mci_ad` on day 0."""
    cdm = TinyCdm()
    for person in persons:
        cdm.person(person)
        cdm.event(person, 0, "ICD10CM:G31.84")
    return cdm


def add_cad_member(cdm, person, **facts):
    """Someone who enters `cad_mortality` on day 0, with an outpatient diagnosis on that day."""
    cdm.person(person, **facts)
    cdm.event(person, 0, "ICD9Proc:37.22", table="procedure_occurrence")
    cdm.event(person, 0, "ICD10CM:I25.10")


def removals(extraction):
    """The steps that removed anyone."""
    steps = extraction.cohort.attrition
    return {text: n for text, n in zip(steps.description, steps.removed, strict=True) if n}


def ancestors_of(data, code):
    """The codes above the first column with this code."""
    column = data.features.code.tolist().index(code)
    return set(data.hierarchy.nodes.code.iloc[data.hierarchy.membership[[column]].indices]) - {code}
