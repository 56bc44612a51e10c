"""The lines of a site check, and how they spell counts. People send the table on, so no small count may show."""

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
        return f"<{self.gate.min_cell_count}" if count < 0 or self.gate.is_small(count) else f"{count:,}"

    def part(self, count: int, total: int) -> str:
        """A count out of a total that is shown elsewhere.

        >>> Counts(Gate(5)).part(177, 180)
        'all but <5'
        """
        only_the_rest_is_small = self.gate.is_small(total - count) and count >= self.gate.min_cell_count
        return f"all but {self(total - count)}" if only_the_rest_is_small else self(count)

    def shares(self, rows: Mapping[str, int]) -> str:
        """A line for each way in which rows were read. The small ones are left out of the total and the percentages."""
        total = sum(n for n in rows.values() if not self.gate.is_small(n))
        lines = (
            f"{self(n)} rows{'' if self.gate.is_small(n) else f' ({n / total:.0%})'} {how}"
            for how, n in sorted(rows.items(), key=lambda row: (-max(self.gate.masked(row[1]), 0), row[0]))
        )
        return "\n".join(lines)

    def attrition(self, steps: pd.DataFrame) -> str:
        """A line for the first step, for each that removed anyone, and for those who remain."""
        persons, removed = self.gate.chain(steps.persons.tolist(), steps.removed.tolist())
        lines = [f"{'Withheld' if persons[0] is None else self(persons[0])}: {steps.description.iloc[0]}"]
        lines += [f'{self(n)} removed by "{text}"' for text, n in zip(steps.description, removed, strict=True) if n]
        return "\n".join([*lines, f"{self(int(steps.persons.iloc[-1]))} persons in the cohort"])
