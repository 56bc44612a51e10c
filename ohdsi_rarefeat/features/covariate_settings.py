"""The entries of a data set's `covariates`."""

from itertools import pairwise
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Discriminator, Field, StringConstraints, Tag, model_validator

from ohdsi_rarefeat.cohorts.settings import Day, Event
from ohdsi_rarefeat.core.measured import MISSING_SUFFIX
from ohdsi_rarefeat.core.settings import Settings

BuiltIn = Literal[
    "age",
    "age_squared",
    "age_cubed",
    "age_bands",
    "female",
    "white",
    "black",
    "hispanic",
    "chads2",
    "cha2ds2_vasc",
    "charlson",
    "visit_count",
]
Unit = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=50)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
LAST_AGE_CUT = 89


def _not_reserved(name: str) -> str:
    if name in get_args(BuiltIn) or name.startswith("age_") or name.endswith(MISSING_SUFFIX):
        raise ValueError(f"{name!r} is built in, starts with age_ or ends in {MISSING_SUFFIX}. Choose another name")
    return name


def _in_order(window: tuple[int | None, int]) -> tuple[int | None, int]:
    first, last = window
    if first is not None and first > last:
        raise ValueError("a window is [first day, last day], as in [-365, -1]")
    return window


OwnName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,49}$"), AfterValidator(_not_reserved)]
Window = Annotated[tuple[Day | None, Day], AfterValidator(_in_order)]


class EventCovariate(Settings):
    """1 if a person has an event in a window, and otherwise 0."""

    name: OwnName
    """The covariate's name."""
    event: Event
    """The name of a concept set, or a cohort."""
    window: Window = (None, -1)
    """[first day, last day], counted from the row's date. A first day of null is any time before."""
    count: bool = False
    """Give the number of days with the event, in place of 1."""


class MeasurementCovariate(Settings):
    """A person's last value in a window. A second column, NAME_missing, is 1 for those who have none."""

    name: OwnName
    """The covariate's name."""
    measurement: str
    """The name of a concept set of measurements or observations."""
    window: Window = (None, -1)
    """[first day, last day], counted from the row's date. A first day of null is any time before."""
    unit: Unit | None = None
    """The UCUM code of the unit to convert to, such as `mg/dL`. By default, the unit that most values have."""
    unit_factors: Annotated[dict[Unit, Annotated[Finite, Field(gt=0)]], Field(max_length=50)] = Field(
        default_factory=dict
    )
    """What to multiply values in other units by. `none` stands for values without a unit."""
    other_units: Literal["refuse", "skip"] = "refuse"
    """What becomes of values that cannot be converted."""
    plausible: tuple[Finite, Finite] | None = None
    """[lowest, highest]. Values outside are passed over."""

    @property
    def event(self) -> str:
        return self.measurement

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.unit is None and (self.unit_factors or self.plausible or self.other_units == "skip"):
            raise ValueError("unit_factors, other_units and plausible need a unit. Add one, as in `unit: mg/dL`")
        if self.plausible and self.plausible[0] > self.plausible[1]:
            raise ValueError("plausible is [lowest, highest]")
        return self


class AgeBands(Settings):
    """A column for each band of age but the one that holds 65."""

    age_bands: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1)]
    """The ages at which a new band starts, from the youngest. 89 at most."""

    @property
    def name(self) -> str:
        return "age_bands"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(younger >= older for younger, older in pairwise(self.age_bands)):
            raise ValueError("list each age once, from the youngest")
        if self.age_bands[-1] > LAST_AGE_CUT:
            raise ValueError(f"no band may start after {LAST_AGE_CUT}, since it would single out the oldest persons")
        return self


def _kind_of_entry(entry: object) -> str:
    keys = type(entry).model_fields if isinstance(entry, Settings) else entry
    if not isinstance(keys, dict):
        return "(name)"
    if "age_bands" in keys:
        return "(age_bands)"
    return "(measurement)" if "measurement" in keys else "(event)"


CovariateEntry = Annotated[
    Annotated[BuiltIn, Tag("(name)")]
    | Annotated[EventCovariate, Tag("(event)")]
    | Annotated[MeasurementCovariate, Tag("(measurement)")]
    | Annotated[AgeBands, Tag("(age_bands)")],
    Discriminator(_kind_of_entry),
]


def name_of(entry: CovariateEntry) -> str:
    return entry if isinstance(entry, str) else entry.name
