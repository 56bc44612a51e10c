"""`python -m benchmarks.optimisers` trains the networks with the project's update rules and with `torch.optim`'s.

Times are CPU seconds on one thread, on the NHDS records with even ids.
"""

import time
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from sklearn.metrics import log_loss

import ohdsi_rarefeat as rf
from benchmarks import nhds
from benchmarks.harness import isolated, print_row
from ohdsi_rarefeat.numerics import classifier, decoder, optimisers
from ohdsi_rarefeat.numerics.gram import column_counts, commonest_first
from ohdsi_rarefeat.numerics.reconstruction import reconstruct

RECORDS = 15_000
INPUTS = 100
HIDDEN_RATE = 0.1  # the best of 0.003, 0.01, 0.03, 0.1 and 0.3, for both Adam and Muon
MUON_BIAS_RATE = 0.01


class TorchAdam:
    """`torch.optim.Adam` behind the interface of `optimisers.Adam`."""

    def __init__(self, parameters, rate, ridge=0, memory=0.999, kind="fused"):
        self.rate = rate
        self.inner = torch.optim.Adam(parameters, rate, (0.9, memory), weight_decay=ridge, **{kind: True})

    def step(self, factor=1):
        self.inner.param_groups[0]["lr"] = self.rate * factor
        self.inner.step()
        self.inner.zero_grad()


class TorchSparseAdam(TorchAdam):
    """Adds the update of a few rows, which is `torch.optim.SparseAdam`'s job."""

    def __init__(self, parameters, rate):
        super().__init__(parameters, rate)
        self.first = parameters[0]
        self.sparse = torch.optim.SparseAdam([self.first], rate)

    def step_rows(self, rows, gradient):
        shape = self.first.shape
        self.first.grad = torch.sparse_coo_tensor(
            rows[None], gradient, shape, is_coalesced=True, check_invariants=False
        )
        self.sparse.step()


class TorchMuon(TorchAdam):
    """In the place of `optimisers.Soap`. Muon takes only matrices, so the bias stays with Adam."""

    def __init__(self, weight, bias, rate):
        self.rate = HIDDEN_RATE
        self.inner = torch.optim.Muon([weight], weight_decay=optimisers.SOAP_DECAY)
        self.of_bias = TorchAdam([bias], MUON_BIAS_RATE)

    def step(self, factor=1):
        super().step(factor)
        self.of_bias.step(factor)


def adam_for_soap(weight, bias, rate):
    return TorchAdam([weight, bias], HIDDEN_RATE, memory=0.99)


# The rule for the output layer, the rule for the hidden layers, and the multiples of the usual steps to try.
RULES = {
    "Ours: Adam and SOAP": (optimisers.Adam, optimisers.Soap, [1, 2]),
    "`Adam(fused=True)` and our SOAP": (TorchAdam, optimisers.Soap, [1]),
    "`Adam(foreach=True)` and our SOAP": (partial(TorchAdam, kind="foreach"), optimisers.Soap, [1]),
    "`Adam(fused=True)` alone": (TorchAdam, adam_for_soap, [1, 1.25, 1.5, 2]),
    "`Adam(fused=True)` and `Muon`": (TorchAdam, TorchMuon, [0.75, 1]),
}


def cpu_timed(function, *args, **kwargs):
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def first_use():
    """What each process pays once, beyond importing torch."""
    parameters = [torch.zeros(1, requires_grad=True)]
    return [cpu_timed(make, parameters, 0.1)[1] for make in (optimisers.Adam, TorchAdam)]


def reconstruction_task():
    train, test = (part.X[:RECORDS] for part in nhds.reconstruction_split(0, "even"))
    return partial(reconstruct, train, test, commonest_first(column_counts(train))[:INPUTS], seed=0)


def reconstruction():
    task = reconstruction_task()
    for name, (adam, soap, efforts) in RULES.items():
        with patch.multiple(decoder, Adam=adam, Soap=soap):
            task(effort=0.01)  # pays for imports and compilation
            for effort in efforts:
                result, seconds = cpu_timed(task, effort=effort)
                print_row("Reconstruction", name, f"{effort}x", f"{result.cross_entropy:.3f}", f"{seconds:.1f}")


def ann():
    train, test = nhds.prediction_split(nhds.discharges(min_age=50, ids="even"), 0)
    for name, adam in {"Ours: Adam": optimisers.Adam, "`Adam(fused=True)` and `SparseAdam`": TorchSparseAdam}.items():
        with patch.object(classifier, "Adam", adam):
            rf.make_model("ann", max_epochs=1).fit(train.X, train.y)
            model, seconds = cpu_timed(rf.make_model("ann").fit, train.X, train.y, covariates=train.covariates)
        loss = log_loss(test.y, model.predict_proba(test.X, test.covariates).astype(np.float64))
        print_row("`ann`", name, "1x", f"{loss:.4f}", f"{seconds:.1f}")


def main():
    print_row("Network", "Optimisers", "Steps", "Held-out loss", "CPU seconds")
    isolated(reconstruction)
    isolated(ann)
    ours, theirs = isolated(first_use)[0]
    print(f"The first optimiser of a process costs {ours:.2f} s with ours and {theirs:.2f} s with torch.optim.")


if __name__ == "__main__":
    main()
