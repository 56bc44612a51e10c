"""Writes censoring.json with scikit-survival, which the tests do not need."""

import json
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import sksurv
    from sksurv.metrics import brier_score, cumulative_dynamic_auc
    from sksurv.util import Surv

    rng = np.random.default_rng(0)
    risk = rng.uniform(0.05, 0.9, 150).round(2)
    onset = rng.exponential(-5 / np.log1p(-risk))
    leaving = rng.exponential(12, 150)
    time = np.minimum(onset, leaving).round(6)
    event = onset < leaving
    follow_up = Surv.from_arrays(event, time)
    values = {
        "source": f"scikit-survival {sksurv.__version__}",
        "time": time.tolist(),
        "event": event.astype(int).tolist(),
        "risk": risk.tolist(),
        "horizon": 5,
        "auroc": cumulative_dynamic_auc(follow_up, follow_up, risk, [5])[0][0],
        "brier": brier_score(follow_up, follow_up, 1 - risk, [5])[1][0],
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(values) + "\n")
