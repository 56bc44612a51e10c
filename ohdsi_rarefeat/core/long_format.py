"""Reads a table of (person, code) pairs, for data that is not in an OMOP database."""

import warnings
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ohdsi_rarefeat.core.codes import Key, code_tree, has_tree
from ohdsi_rarefeat.core.codes.cells import code_text, vocabulary_text
from ohdsi_rarefeat.core.errors import InputError, RarefeatWarning, suggest
from ohdsi_rarefeat.core.hierarchy import Hierarchy
from ohdsi_rarefeat.core.matrices import binary_product, from_pairs

ByPerson: TypeAlias = pd.Series | pd.DataFrame | dict | None
"""Values that are indexed by person id, or that have the id column."""


@dataclass(frozen=True)
class Layout:
    """Where a frame has its ids and its codes."""

    id_column: str
    code_column: str
    vocabulary: str | None

    @classmethod
    def of(cls, frame: pd.DataFrame, id_column: str | None, code_column: str, vocabulary: str | None) -> Self:
        _require_frame(frame, "the codes")
        usual = "id" if "id" in frame and "person_id" not in frame else "person_id"
        return cls(id_column or usual, code_column, vocabulary)

    def ids(self, frame: pd.DataFrame, what: str) -> pd.Index:
        return _ids(_column(frame, self.id_column, "id_column"), what)


def read_long(
    frame: pd.DataFrame, layout: Layout, outcomes: ByPerson, covariates: ByPerson, parents: pd.DataFrame | None
) -> tuple[sparse.csr_array, pd.DataFrame, pd.DataFrame, Hierarchy]:
    """The first four fields of a `Dataset`, as `Dataset.from_long` describes them."""
    ids = layout.ids(frame, "the codes")
    outcomes = _by_person(outcomes, layout.id_column, "outcomes")
    covariates = _by_person(covariates, layout.id_column, "covariates")
    persons = _persons(ids, {"outcomes": outcomes, "covariates": covariates})
    X, keys = _matrix(frame, layout, persons.get_indexer(ids), len(persons))
    hierarchy = Hierarchy.from_codes([code for _, code in keys], [name for name, _ in keys], parents=parents)
    rows = pd.DataFrame({"person_id": persons, "outcome": _outcome(outcomes, persons)})
    return X, rows, _covariates(covariates, persons), hierarchy


def read_background(frame: pd.DataFrame, layout: Layout, studied: pd.Series, hierarchy: Hierarchy) -> sparse.csr_array:
    """A row for each person in `frame`, in order of id, by the hierarchy's columns. None may be among the `studied`."""
    _require_frame(frame, "the background")
    row, persons = pd.factorize(layout.ids(frame, "the background"), sort=True)
    if persons.astype("str").isin(studied.astype("str")).any():
        raise InputError(
            "Some persons are both in the data and in the background, so a selector would learn from persons who are "
            "held out. Drop them from the background, or give it ids of its own if they are other persons."
        )
    X, keys = _matrix(frame, layout, row, len(persons))
    columns = hierarchy.nodes.iloc[: hierarchy.n_columns]
    ours = list(zip(columns.vocabulary, columns.code, strict=True))
    shared = set(ours)
    if len(persons) and shared.isdisjoint(keys):
        raise InputError("The background has none of the data's codes. Check its codes and their vocabulary.")
    return binary_product(X, _holds([[key] if key in shared else [] for key in keys], ours))


def _require_frame(frame: object, what: str) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Give {what} as a DataFrame with a column of person ids and a column of codes.")


def _matrix(frame: pd.DataFrame, layout: Layout, row: np.ndarray, n_rows: int) -> tuple[sparse.csr_array, list[Key]]:
    """Rows by the frame's sorted codes, and those codes. `row` is the matrix row of each line of the frame."""
    entry, codes = _entries(frame, layout.code_column, layout.vocabulary)
    keys = sorted({key for each in codes for key in each})
    coded = entry >= 0
    has_entry = from_pairs(row[coded], entry[coded], (n_rows, len(codes)))
    return binary_product(has_entry, _holds(codes, keys)), keys


def _column(frame: pd.DataFrame, name: str, argument: str) -> pd.Series:
    if name not in frame:
        raise InputError(f"The frame has no column {name!r}. Set {argument}=. {suggest(name, map(str, frame))}")
    if isinstance(frame[name], pd.DataFrame):
        raise InputError(f"The frame has several columns named {name!r}. Keep one.")
    return frame[name]


def _ids(values: pd.Series | pd.Index, where: str) -> pd.Index:
    if pd.isna(values).any():
        raise InputError(f"Some person ids are missing in {where}. Drop those rows.")
    ids = pd.Index(np.asarray(values)).infer_objects()
    if ids.dtype.kind == "f":
        if (ids % 1 != 0).any() or (abs(ids) >= 2 ** (np.finfo(ids.dtype).nmant + 1)).any():
            raise InputError(f"The person ids in {where} are floats that may have been rounded. Read them as text.")
        return ids.astype(np.int64)
    if len(ids) and ids.inferred_type not in ("integer", "string"):
        raise InputError(f"The person ids in {where} must be all integers or all text. Convert them with astype.")
    return ids


def _by_person(given: ByPerson, id_column: str, what: str) -> pd.DataFrame | None:
    if given is None:
        return None
    if isinstance(given, dict):
        given = pd.Series(given).rename_axis(id_column)
    if not isinstance(given, pd.Series | pd.DataFrame):
        raise InputError(f"Give the {what} as a Series or a DataFrame that is indexed by person id.")
    table = pd.DataFrame(given)
    if id_column in table:
        table = table.set_index(id_column)
    elif isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        # A default index of row numbers looks like ids, and would give each person someone else's values.
        raise InputError(f"The {what} have row numbers, not person ids. Index them with set_index({id_column!r}).")
    table = table.set_axis(_ids(table.index.to_flat_index(), f"the {what}"))
    if table.index.has_duplicates:
        raise InputError(f"Some persons appear twice in the {what}. Keep one row for each.")
    return table


def _persons(ids: pd.Index, tables: dict[str, pd.DataFrame | None]) -> pd.Index:
    persons = ids.unique()
    for what, table in tables.items():
        if table is None or not len(table):
            continue
        if len(persons) and not table.index.isin(persons).any():
            raise InputError(
                f"The {what} share no person id with the codes. Check that both hold text, or both integers."
            )
        persons = persons.union(table.index) if len(persons) else table.index
    return persons.sort_values()


def _entries(frame: pd.DataFrame, code_column: str, vocabulary: str | None) -> tuple[np.ndarray, list[list[Key]]]:
    """Numbers the distinct entries, each a vocabulary and a cell. Returns each row's number, or -1, and their codes."""
    cell, cells = pd.factorize(_column(frame, code_column, "code_column"))
    if vocabulary is None and "vocabulary" in frame:
        kind, vocabularies = pd.factorize(_column(frame, "vocabulary", "vocabulary"), use_na_sentinel=False)
        names = [_vocabulary(name) for name in vocabularies]
    else:
        kind = np.zeros(len(frame), dtype=np.int64)
        names = [_vocabulary(vocabulary)]
    filled = cell >= 0
    entry = np.full(len(frame), -1)
    entry[filled], distinct = pd.factorize(cell[filled] * len(names) + kind[filled])
    values = list(cells)
    return entry, [_keys(names[each % len(names)], values[each // len(names)]) for each in distinct.tolist()]


def _holds(codes: list[list[Key]], keys: list[Key]) -> sparse.csr_array:
    """Entries by columns: a 1 where the entry holds that column's code."""
    position = {key: column for column, key in enumerate(keys)}
    pairs = [(entry, position[key]) for entry, each in enumerate(codes) for key in each]
    entries, columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return from_pairs(entries, columns, (len(codes), len(keys)))


def _vocabulary(cell: object) -> str:
    name = vocabulary_text(cell)
    if name.upper().startswith("ICD") and not has_tree(name):
        message = f"The vocabulary {name!r} has no tree, so its codes stand alone. ICD9CM, ICD10 and ICD10CM have one."
        warnings.warn(message, RarefeatWarning, stacklevel=2)
    return name


def _keys(vocabulary: str, cell: object) -> list[Key]:
    """The codes in a cell. Text that is no code of its vocabulary is a column of its own."""
    text = code_text(cell, vocabulary)
    return [(vocabulary, code) for code in code_tree(vocabulary).read(text) or [text] if code]


def _outcome(outcomes: pd.DataFrame | None, persons: pd.Index) -> pd.arrays.IntegerArray:
    if outcomes is None:
        return pd.array(np.full(len(persons), np.nan), dtype="Int64")
    if outcomes.shape[1] != 1 or not outcomes.iloc[:, 0].dropna().isin([0, 1]).all():
        raise InputError("The outcomes must be one column of 0 and 1, or of False and True. Leave unknown ones empty.")
    return outcomes.iloc[:, 0].astype("Int64").reindex(persons).array


def _covariates(covariates: pd.DataFrame | None, persons: pd.Index) -> pd.DataFrame:
    if covariates is None:
        return pd.DataFrame(index=range(len(persons)))
    for name, dtype in covariates.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(f"The covariate {name!r} is not numeric. Encode categories with pandas.get_dummies.")
    values = covariates.astype(np.float64).reindex(persons).reset_index(drop=True)
    if lacking := [str(name) for name in values.columns[~np.isfinite(values.to_numpy()).all(axis=0)]]:
        raise InputError(f"Some persons have no finite {', '.join(lacking)}. Fill that in, or drop those persons.")
    return values
