"""Covariates that count events or visits in a window."""

from collections.abc import Iterator

from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.features.covariate_settings import EventCovariate
from ohdsi_rarefeat.features.covariates.base import Characteristic, Covariate, Needs, Rows, Values, in_words
from ohdsi_rarefeat.features.covariates.history import Request

PAST_YEAR = (-365, -1)


class EventInWindow(Covariate):
    """Whether a concept set or a cohort occurs in a window, or on how many days."""

    def __init__(self, settings: EventCovariate) -> None:
        self.name = settings.name
        self.settings = settings
        self.request = Request(settings.event, settings.window)

    @property
    def needs(self) -> Needs:
        return Needs(events=(self.request,))

    def values(self, rows: Rows) -> Values:
        start, stop = rows.in_window(rows.history.events(self.request), self.settings.window)
        return Values({self.name: stop - start if self.settings.count else stop > start})

    def definition(self) -> str:
        event = self.settings.event
        what = event if isinstance(event, str) else event.label or "its cohort"
        opening = "the number of days with" if self.settings.count else "1 for"
        return f"{opening} a record of {what} {in_words(self.settings.window)}"

    def characteristics(self, data: Dataset) -> Iterator[Characteristic]:
        yield Characteristic(self.name, data.covariates[self.name].to_numpy(), "days" if self.settings.count else "")


class VisitCount(Covariate):
    """The visits, of any kind, that start in the year before a row's date."""

    name = "visit_count"

    def values(self, rows: Rows) -> Values:
        start, stop = rows.in_window(rows.history.visits(PAST_YEAR), PAST_YEAR)
        return Values({self.name: stop - start})

    def definition(self) -> str:
        return f"the number of visits that start {in_words(PAST_YEAR)}"

    def characteristics(self, data: Dataset) -> Iterator[Characteristic]:
        yield Characteristic(self.name, data.covariates[self.name].to_numpy(), "visits")
