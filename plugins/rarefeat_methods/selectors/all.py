"""No selection."""

from ohdsi_rarefeat.plugin import Selector, TrainingData


class AllColumns(Selector):
    """Keeps every code, each as a group of its own."""

    plain_name = "all codes at once"
    is_baseline = True
    supervised = False
    keeps_every_code = True

    def select(self, data: TrainingData) -> range:
        return range(data.X.shape[1])
