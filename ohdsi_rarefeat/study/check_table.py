"""The rows of a site check's table, and how they write counts. People send the table on, so no small count may show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from ohdsi_rarefeat.results.gate import Gate

Status = Literal["ok", "warning", "problem"]


class Finding(NamedTuple):
    item: str
    status: Status
    finding: str
    remedy: str = ""

    @classmethod
    def of_error(cls, item: str, error: Exception) -> "Finding":
        """A problem, from a message that gives the cause in its first sentence and then the way out."""
        cause, *way_out = re.split(r"(?<=\.)\s+(?=[A-Z`])", str(error), maxsplit=1)
        return cls(item, "problem", cause, way_out[0] if way_out else "Correct that, and check again.")


@dataclass(frozen=True)
class Counts:
    """Counts as text."""

    gate: Gate

    def __call__(self, count: int) -> str:
        """One count. The gate's masked counts are negative.

        >>> [Counts(Gate(5))(n) for n in (0, 4, 5, 1200)]
        ['0', '<5', '5', '1,200']
        """
        if count < 0 or self.gate.is_small(count):
            return f"<{self.gate.min_cell_count}"
        return f"about {self._rounded(count):,}" if count and self.gate.rounds_every_count else f"{count:,}"

    def part(self, count: int, total: int) -> str:
        """A count out of a total that is shown elsewhere.

        >>> Counts(Gate(5)).part(177, 180)
        'all but <5'
        """
        only_the_rest_is_small = self.gate.is_small(total - count) and count >= self.gate.min_cell_count
        return f"all but {self(total - count)}" if only_the_rest_is_small else self(count)

    def rows(self, count: int) -> str:
        """Rounded, since where each person has one row it would give away a number of persons that is withheld.

        >>> [Counts(Gate(5)).rows(n) for n in (0, 4, 43)]
        ['0 rows', '<5 rows', 'about 40 rows']
        """
        return f"about {self._rounded(count):,} rows" if self._rounded(count) else f"{self(count)} rows"

    def _rounded(self, count: int) -> int:
        return count - count % self.gate.min_cell_count

    def shares(self, rows: Mapping[str, int]) -> str:
        """A line for each way in which rows were read. The percentages are those of the rounded counts."""
        rounded = {how: self._rounded(n) for how, n in sorted(rows.items())}
        share = {how: f" ({n / sum(rounded.values()):.0%})" if n else "" for how, n in rounded.items()}
        return "\n".join(
            f"{self.rows(rows[how])}{share[how]} {how}" for how in sorted(rounded, key=lambda how: -rounded[how])
        )

    def attrition(self, steps: pd.DataFrame) -> str:
        """A line for the first step, for each that removed anyone, and for those who remain."""
        persons, removed = self.gate.chain(steps.persons.tolist(), steps.removed.tolist())
        lines = [f"{'Withheld' if persons[0] is None else self(persons[0])}: {steps.description.iloc[0]}"]
        lines += [f'{self(n)} removed by "{text}"' for text, n in zip(steps.description, removed, strict=True) if n]
        return "\n".join([*lines, f"{self(int(steps.persons.iloc[-1]))} persons in the cohort"])
