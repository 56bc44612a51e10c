"""Extractions as plain values, to compare."""

import warnings

import pandas as pd

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.core.errors import RarefeatWarning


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
        assert (a.hierarchy.parents != b.hierarchy.parents).nnz == 0
