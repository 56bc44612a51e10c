"""Studies that run in a second or two, and methods made for tests."""

import numpy as np

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.plugin import Selector

QUICK = {
    "selections": {
        "tgl": {"selector": "tgl", "n_replicates": 6},
        "common": {"selector": "prevalence", "n_features": 20},
    },
    "analyses": [
        {"model": "logistic"},
        {"selection": "tgl"},
        {"selection": ["tgl", "common"], "aggregator": "union", "model": "logistic"},
    ],
}


def quick_study(name="mci_ad", **changes):
    """A built-in study's cohort with light analyses. Write a dot in a key as two underscores."""
    return rf.load_study(name, QUICK | {key.replace("__", "."): value for key, value in changes.items()})


def without_timings(results):
    """The files that two runs on the same data must agree on."""
    return {name: content for name, content in results.files.items() if name not in ("timings.csv", "manifest.json")}


class Spy(Selector):
    """Keeps what it was shown in `Spy.seen`, and picks the columns that best tell the training cases apart."""

    seen = []  # noqa: RUF012

    def __init__(self, n_features=30):
        self.n_features = n_features

    def select(self, data):
        Spy.seen.append(data)
        return np.argsort(-(data.X.T @ (data.y - data.y.mean())), kind="stable")[: self.n_features]


class Leaky(Selector):
    """Fails with a message that quotes the data."""

    def select(self, data):
        raise KeyError("person 8675309")


READMISSION = {
    "format_version": 2,
    "concept_sets": {"stay": {"domain": "visit", "concepts": [9201]}, "gout": {"codes": {"ICD10CM": ["M10"]}}},
    "cohort": {"entry": "stay", "index": "end", "first": "every"},
    "outcome": {"event": "stay", "risk_window_end": 30},
}
SAMPLED_READMISSION = READMISSION | {
    "cohort": READMISSION["cohort"] | {"sample": 60, "exclude": [{"event": "stay", "at_least": 4}]}
}
