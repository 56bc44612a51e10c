"""What a merge did, in the terms of a methods section."""

from collections.abc import Iterator

from ohdsi_rarefeat.report.blocks import Block, Fold, Table, Text
from ohdsi_rarefeat.report.formats import capital
from ohdsi_rarefeat.report.network.merged import Merged

_LEARNING = (
    "Each site fitted the primary analysis to its training persons and shared the model, with its counts blurred. The "
    "merge blended these models, and found the few groups with whole points that come closest to the blend. From the "
    "second round on, each site also shares what its training persons add to the other sites' models."
)
_VALIDATION = (
    "Every round holds out the same persons, and nothing is learned from them. Each site fitted only the score's "
    "intercept, on its training persons. For the estimate at a new site, it learned the score again from the other "
    "sites' contributions alone, and kept their intercept."
)
_POOLING = (
    "Estimates are pooled by random effects, with the variance between sites found by REML. AUROC and AUPRC are pooled "
    "as logits, and risk ratios as logarithms. Intervals are at 95%, by Hartung and Knapp's method, and never narrower "
    "than the usual ones. A prediction interval needs three sites. A site withholds an estimate that rests on too few "
    "persons, and is then left out of that pooled estimate."
)
_CONFIRMATION = (
    "A group is confirmed if the sites' validation persons together show an association, by Holm's method at a "
    "family-wise error of 5% over {family}. A site withholds a risk ratio only if too few persons have the group, "
    "whatever their outcomes, so a site without any exposed case is pooled too. Results of format 1 withheld ratios "
    "with few exposed cases, which can make a pooled ratio too high: such a group is never confirmed."
)


def methods(merged: Merged) -> Iterator[Block]:
    yield Fold("What was done, in the terms of a methods section", list(_description(merged)), printed=True)
    names = {row.analysis: capital(merged.name_of(row)) for row in merged.rows("pooled_performance", measure="auroc")}
    columns = {"In this report": names.__getitem__, "In the study file and the results": str}
    yield Fold("The analyses, and their names in the results", [Table.of("", list(names), columns, sortable=False)])


def _description(merged: Merged) -> Iterator[Text]:
    if merged.newest or merged.validated:
        yield Text(_LEARNING, "The network's score.")
    if merged.validated:
        yield Text(_VALIDATION, "Validation.")
    yield Text(_POOLING, "Pooling.")
    if merged.judged_selection:
        family = "all groups of the validated score" if merged.validated else "the primary selection's pooled groups"
        yield Text(_CONFIRMATION.format(family=family), "Confirmed groups.")
