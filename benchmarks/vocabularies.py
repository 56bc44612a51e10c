"""`python -m benchmarks.vocabularies [real] [charlson] [simulated]` prints the tables of `docs/vocabularies.md`.

The first two need `RAREFEAT_TEST_DATA`. They use the records with odd ids: the rules were chosen on the even ones.
"""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

import ohdsi_rarefeat as rf
from benchmarks import recoding
from benchmarks.harness import print_row
from benchmarks.real_tasks import load_task
from benchmarks.recoding import ICD9, ICD10
from ohdsi_rarefeat.core.codes.equivalence import final_codes, is_complete
from ohdsi_rarefeat.core.codes.patterns import CodeList, read_pattern
from ohdsi_rarefeat.core.expressions import Expression, Item, Resolver
from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.features.covariates.scores import condition_sets
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.simulate import simulate

TASKS = ("nhds2010", "nhamcs_admission", "meps_hospitalisation")
TRAINING_ROWS = 6850  # of which `compare` fits 70%
MOST_TEST_ROWS = 30_000
SIMULATED_PERSONS = 12_000
SIMULATED_STUDY = {
    "datasets.history.covariates": ["age", "female"],
    "selections": {},
    "analyses": [{"selection": "risk_score"}, {"selection": "lasso"}],
    "evaluations": ["discrimination"],
}
HEADER = ("Data", "Copy", "Model", "AUROC", "Change without translation", "Change", "Lines kept", "Lines right")
Copy = tuple[str, rf.Dataset, rf.Dataset]
"""Its name, the original, and the copy."""


def compared(model: SavedModel, original: rf.Dataset, copy: rf.Dataset) -> list[str]:
    """The AUROC and its changes, and how far the persons have the same lines of the model."""

    def auroc(X: sparse.csr_array) -> float:
        return roc_auc_score(original.y, model.log_odds(X, original.covariates))

    is_shared = original.rows.person_id.isin(copy.rows.person_id).to_numpy()
    original = original.take_rows(is_shared)
    copy = copy.take_rows(copy.rows.person_id.isin(original.rows.person_id).to_numpy())
    before = model.code_matrix(original)
    after = model.code_matrix(copy)
    changes = [auroc(X) - auroc(before) for X in (model.untranslated_matrix(copy), after)]
    had, has = (presence(model.inputs.features(X)[:, model.has_effect]) for X in (before, after))
    n_both = (had * has).nnz
    shares = [f"{n_both / max(each.nnz, 1):.0%}" for each in (had, has)]
    return [f"{auroc(before):.3f}", *(f"{change:+.3f}" for change in changes), *shares]


def models_in(out: Path) -> dict[str, SavedModel]:
    models = [rf.load_model(path) for path in sorted((out / "results/models").glob("*.json"), reverse=True)]
    return {model.file.analysis: model for model in models if model.in_use.any()}


def diagnoses(name: str) -> tuple[rf.Dataset, rf.Dataset]:
    """A task's training and test records, with their ICD codes alone."""
    task = load_task(name)
    cohort = task.cohort.take_columns(task.cohort.features.vocabulary.isin([ICD9, ICD10]).to_numpy())
    train, test = replace(task, cohort=cohort).split(0, TRAINING_ROWS)
    return train, test.take_rows(np.arange(len(test.rows)) < MOST_TEST_ROWS)


def copies(name: str, test: rf.Dataset, folder: Path) -> Iterator[Copy]:
    if name == "nhamcs_admission":
        yield "ICD-9-CM", test, recoding.recoded(test, ICD9, recoding.by_gem(ICD10, seed=0))
        yield "WHO ICD-10", test, recoding.recoded(test, "ICD10", recoding.cut_to_who)
        return
    in_icd10 = recoding.recoded(test, ICD10, recoding.by_gem(ICD9, seed=0))
    yield "ICD-10-CM", test, in_icd10
    if name == "nhds2010":
        yield "WHO ICD-10", test, recoding.recoded(in_icd10, "ICD10", recoding.cut_to_who)
        mapped = with_only(test, set(recoding.real_mappings().code))
        copy = recoding.as_standard_concepts(mapped, folder)
        yield f"Standard concepts ({mapped.X.nnz / test.X.nnz:.0%} of entries)", mapped, copy
        successors = recoding.by_shared_concept()
        paired = with_only(test, set(successors))
        copy = recoding.recoded(paired, ICD10, successors.__getitem__)
        yield f"ICD-10-CM without the GEM ({paired.X.nnz / test.X.nnz:.0%} of entries)", paired, copy


def with_only(data: rf.Dataset, codes: set[str]) -> rf.Dataset:
    return data.take_columns(data.features.code.isin(codes).to_numpy())


def real(folder: Path) -> None:
    print_row(*HEADER)
    for name in TASKS:
        train, test = diagnoses(name)
        rf.compare(train, ["risk_score", "lasso"], folder / name, evaluations=["discrimination"], n_jobs=1)
        models = models_in(folder / name)
        for title, original, copy in copies(name, test, folder):
            for analysis, model in models.items():
                print_row(name, title, analysis, *compared(model, original, copy))


def charlson(_: Path) -> None:
    """Quan's lists of one vocabulary, translated, against his lists of the other, on real entries of that other."""
    sets = [each for name, each in condition_sets().items() if name.startswith("charlson")]
    print_row("Lists", "Entries", "Conditions", "Found", "Right")
    for source, target, task in ((ICD10, ICD9, "nhds2010"), (ICD9, ICD10, "nhamcs_admission")):
        data = load_task(task).cohort
        # A bare category such as E11 is in none of the lists that name its sub-codes.
        data = with_only(data, {code for code in data.features.code if "." in code or is_complete(target, code)})
        n_entries = data.X.sum(axis=0)
        resolver = Resolver(data.hierarchy)
        totals = np.zeros(3)
        for each in sets:
            found = resolver.equivalents(as_expression(source, each.codes[source]))
            listed = resolver.columns(as_expression(target, each.codes[target]))
            totals += [n_entries[columns].sum() for columns in (np.intersect1d(found, listed), listed, found)]
        both, *wholes = totals
        print_row(f"{source} to {target}", task, str(len(sets)), *(f"{both / whole:.1%}" for whole in wholes))


def as_expression(vocabulary: str, patterns: Sequence[str]) -> Expression:
    """An item for each node that a concept set's codes and ranges hold."""
    nodes = [node for node in final_codes(vocabulary) if "-" not in node]
    held = CodeList(read_pattern(vocabulary, text) for text in patterns).matches(vocabulary, nodes)
    return Expression(tuple(Item(vocabulary, node, with_descendants=True) for node in held))


def simulated(folder: Path) -> None:
    """Models of one simulated site, with ICD-9-CM and ICD-10-CM, at copies of another."""
    study = rf.load_study("mci_ad", SIMULATED_STUDY)
    sites = [folder / f"site_{site}.duckdb" for site in (1, 2)]
    for site, path in enumerate(sites, 1):
        simulate(path, SIMULATED_PERSONS, seed=site, site=site)
    rf.run(study, sites[0], folder / "icd", n_jobs=1)
    original = rf.extract(study, sites[1])["history"]
    print_row(*HEADER)
    for title, rewrite in (("Standard concepts", recoding.drop_sources), ("ICD-10-CM", recoding.move_to_icd10)):
        copy = rf.extract(study, rewritten(sites[1], rewrite))["history"]
        for analysis, model in models_in(folder / "icd").items():
            print_row("Simulated", title, analysis, *compared(model, original, copy))
    # The other way: a model of standard concepts, at the site with source codes.
    rf.run(study, rewritten(sites[0], recoding.drop_sources), folder / "standard", n_jobs=1)
    standard = rf.extract(study, rewritten(sites[1], recoding.drop_sources))["history"]
    for analysis, model in models_in(folder / "standard").items():
        print_row("Simulated, standard concepts", "Source codes", analysis, *compared(model, standard, original))


def rewritten(path: Path, rewrite: Callable[[duckdb.DuckDBPyConnection], None]) -> Path:
    copy = shutil.copy(path, path.with_stem(f"{path.stem}_{rewrite.__name__}"))
    with duckdb.connect(copy, config={"threads": 1}) as database:
        rewrite(database)
    return copy


if __name__ == "__main__":
    parts = {each.__name__: each for each in (real, charlson, simulated)}
    with TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](Path(scratch))
