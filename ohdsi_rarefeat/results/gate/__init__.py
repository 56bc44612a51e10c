"""The one gate for everything that leaves a site. Nothing leaves unless a rule here lets it.

| Module | Guards |
|---|---|
| `counts` | Every table: counts, and values from which a count could be worked out |
| `text` | Text that a method wrote, and any mention of a rare code |
| `groups` | Groups of codes, which leave as expressions of common nodes |
| `models` | Fitted models, their coefficients and their SHAP values |
| `scores`, `bands` | The validation rows' scores, before any measure or curve is made of them |
"""

from ohdsi_rarefeat.results.gate.counts import Gate

__all__ = ["Gate"]
