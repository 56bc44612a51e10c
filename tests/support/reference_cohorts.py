"""Any cohort with censoring in plain Python, one day at a time. It shares no code with the product.

A design is the `cohort` and `outcome` of a study file, whose events are `death` and the names in `CONCEPT_SETS`.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from tests.support import reference
from tests.support.reference import ALZHEIMERS, CAD, MCI, STEMI, Site
from tests.support.tiny_cdm import FEMALE, INPATIENT, MALE

_SETS = {"mci": MCI, "alzheimers": ALZHEIMERS, "cad": CAD, "stemi": STEMI}


def _as_settings(concepts, codes):
    by_vocabulary = {}
    for key in codes:
        vocabulary, code = key.split(":")
        by_vocabulary.setdefault(vocabulary, []).append(code)
    return {"concepts": sorted(concepts), "codes": by_vocabulary}


CONCEPT_SETS = {name: _as_settings(*each) for name, each in _SETS.items()}
CONCEPT_SETS["stay"] = {"domain": "visit", "concepts": [INPATIENT]}


def draw_of(person, seed):
    """A person's place in the order of a sample, in Python's unbounded integers."""
    prime = 2_147_483_579
    digest = hashlib.sha256(f"sample {seed}".encode()).hexdigest()
    scale = 1 + int(digest[:32], 16) % (prime - 1)
    return pow(person * scale + int(digest[32:], 16), 3, prime), person


class Charts(Site):
    """A site that remembers each answer, since many designs ask it the same."""

    def __init__(self, cdm):
        super().__init__(cdm)
        self.events = cache(self.events)
        self.period = cache(self.period)
        self.dates = cache(self.dates)

    def dates(self, person, event, index="start"):
        """Only visits have ends here, so any other event ends when it starts."""
        if event == "death":
            return [self.death(person)] if self.death(person) else []
        if event != "stay":
            return sorted(set(self.days(person, _SETS[event])))
        kinds = self.under({INPATIENT})
        stays = [
            each for (owner, _), each in self.visits.items() if owner == person and each["visit_concept_id"] in kinds
        ]
        return sorted({max(each["visit_start_date"], each[f"visit_{index}_date"]) for each in stays})


@dataclass
class Design:
    site: Charts
    cohort: dict
    outcome: dict

    def offsets(self, person, event, now):
        return [(day - now).days for day in self.site.dates(person, event)]

    def onsets(self, person, now):
        last = min(self.offsets(person, "death", now), default=10**6)
        return [day for day in self.offsets(person, self.outcome["event"], now) if day <= last]

    def last_observed(self, person, now):
        last = (self.site.period(person, now)[1] - now).days
        return max([last, *(day for day in self.offsets(person, "death", now) if day <= last + 60)])

    def follow(self, person, now):
        """outcome, time and event, by walking through the days after `now`."""
        onsets = self.onsets(person, now)
        rivals = [day for event in self.outcome["competing"] for day in self.offsets(person, event, now)]
        last = self.last_observed(person, now)
        for day in range(self.outcome["risk_window_end"] + 1):
            if day >= self.outcome["risk_window_start"] and day in onsets:
                return 1, day, 1
            if day >= self.outcome["risk_window_start"] and day in rivals:
                return 0, day, 2
            if day == last and day < self.outcome["risk_window_end"]:
                return None, day, 0
        return 0, day, 0

    def risk_tests(self, person, now):
        """Whether someone who is observed on the date `now` passes each rule about follow-up."""
        outcome = self.outcome
        start = outcome["risk_window_start"]
        onsets = self.onsets(person, now)
        deaths = self.offsets(person, "death", now)
        last = self.last_observed(person, now)
        if outcome["remove_prior_outcomes"] and outcome["event"] not in ("death", self.cohort["entry"]):
            yield "prior", not any(day < start for day in onsets)
        yield "alive", not any(day < start for day in deaths)
        if outcome["min_time_at_risk"]:
            is_kept_case = outcome["include_all_outcomes"] and any(start <= day <= last for day in onsets)
            yield "at risk", last - start + 1 >= outcome["min_time_at_risk"] or last in deaths or is_kept_case

    def entry_tests(self, person, index):
        cohort = self.cohort
        if cohort.get("index_start"):
            yield "dates", index >= cohort["index_start"]
        yield "observed", self.site.period(person, index) is not None
        yield "birth", self.site.age(person, index) is not None
        if cohort.get("sex"):
            yield (
                "sex",
                self.site.persons[person]["gender_concept_id"] == {"female": FEMALE, "male": MALE}[cohort["sex"]],
            )
        if cohort.get("washout_period"):
            yield "washout", (index - self.site.period(person, index)[0]).days >= cohort["washout_period"]
        for criterion in cohort.get("require", []):
            yield "required", self.day_met(person, index, criterion) is not None
        for criterion in cohort.get("exclude", []):
            yield "excluded", self.day_met(person, index, criterion) is None

    def day_met(self, person, index, criterion):
        first = -(10**6) if criterion["from_day"] is None else criterion["from_day"]
        days = [day for day in self.offsets(person, criterion["event"], index) if first <= day <= criterion["to_day"]]
        return days[criterion["at_least"] - 1] if len(days) >= criterion["at_least"] else None

    def entries(self, person):
        dates = self.site.dates(person, self.cohort["entry"], self.cohort.get("index", "start"))
        if self.cohort.get("first") == "every":
            return dates
        if self.cohort.get("first") == "in_period" and self.cohort.get("index_start"):
            dates = [day for day in dates if day >= self.cohort["index_start"]] or dates
        return dates[:1]

    def failure(self, person, index, *, with_records):
        """The number and name of the first rule that an entry fails, or None."""
        tests = [self.entry_tests(person, index), () if with_records else self.risk_tests(person, index)]
        numbered = enumerate((test for each in tests for test in each), 1)
        return next(((number, name) for number, (name, passed) in numbered if not passed), None)

    def judge(self, *, with_records=False):
        """The members' entries as (person, index date), and the persons removed by each rule's number and name."""
        members = []
        removed = Counter()
        for person in sorted(self.site.persons.keys() | set(self.site.everyone())):
            failures = {index: self.failure(person, index, with_records=with_records) for index in self.entries(person)}
            members += [(person, index) for index, failure in failures.items() if failure is None]
            if failures and all(failures.values()):
                removed[max(failures.values())] += 1
        return members, removed

    def rows(self, members, window=(-365, -1)):
        """person, date, outcome, time, event and the set of diagnoses for each entry."""
        first, last = window
        rows = []
        for person, index in members:
            dated = [((event.day - index).days, code) for event, code in self.site.diagnoses(person, "source")]
            codes = {code for day, code in dated if (first is None or day >= first) and day <= last}
            rows.append((person, index, *self.follow(person, index), codes))
        return rows

    def record_rows(self, members, length):
        """The same for each record of diagnoses."""
        rows = []
        for person, index in members:
            for end, codes in reference.records(list(self.site.diagnoses(person, "source")), length):
                is_in = end >= self.last_rule_met(person, index) and self.site.period(person, end) is not None
                is_at_risk = is_in and all(passed for _, passed in self.risk_tests(person, end))
                rows.append((person, end, *(self.follow(person, end) if is_at_risk else [None] * 3), codes))
        return rows

    def last_rule_met(self, person, index):
        days = [self.day_met(person, index, criterion) for criterion in self.cohort.get("require", [])]
        days += [criterion["to_day"] for criterion in self.cohort.get("exclude", [])]
        return index + timedelta(max([0, *days]))
