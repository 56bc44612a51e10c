"""Makes results that a quick run cannot, and reads a report without a browser."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd

import ohdsi_rarefeat as rf
from ohdsi_rarefeat.report import report_files
from ohdsi_rarefeat.results.bundle import SPECIFICATION, Results
from ohdsi_rarefeat.results.csv_files import to_csv
from ohdsi_rarefeat.results.schema import specification, with_run_keys


def study_with(name, **settings):
    """A built-in study with whole top-level keys replaced."""
    return rf.load_study(rf.load_study(name).model_dump(mode="json") | {"models": {}, "primary": None} | settings)


def edited(results, **tables):
    """Each keyword is a table's new frame, or new values for some of its columns."""
    frames = {name: results[name].assign(**new) if isinstance(new, dict) else new for name, new in tables.items()}
    return Results(
        dict(results.files) | {f"{name}.csv": to_csv(frame[list(results[name])]) for name, frame in frames.items()}
    )


def with_table(results, table, frame):
    model = pd.concat([results.specification, specification([with_run_keys(table)])])
    frame = frame.assign(database_id="site", design_hash="design", study_round=1)[with_run_keys(table).names_of()]
    return Results(dict(results.files) | {SPECIFICATION: to_csv(model), f"{table.name}.csv": to_csv(frame)})


class Report(HTMLParser):
    """`sections` holds each section's text by id, `rows` the rows of tables, and `figures` each SVG file's texts."""

    def __init__(self, results):
        super().__init__()
        self.files = report_files(results)
        self.html = self.files["report.html"].decode()
        self.sections, self.rows, self.tags = {}, [], set()
        self._section, self._in_cell = None, False
        self._in_forest = False
        self.feed(self.html)
        self.sections = {name: " ".join("".join(parts).split()) for name, parts in self.sections.items()}
        self.figures = {
            path.removeprefix("figures/").removesuffix(".svg"): list(ElementTree.fromstring(content).itertext())
            for path, content in self.files.items()
            if path != "report.html"
        }
        # Python's words for what is missing must never reach a reader.
        assert not re.findall(r"\b(?:nan|NaN|None(?! [a-z])|inf)\b|<NA>", " ".join(self.sections.values()))
        assert not any(re.search(rb"\b(nan|inf)\b", self.files[f"figures/{name}.svg"]) for name in self.figures)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "section":
            self._section = self.sections.setdefault(dict(attributes)["id"], [])
        elif tag == "table":
            self._in_forest = dict(attributes)["class"] == "forest"
        elif tag == "tr" and not self._in_forest:
            self.rows.append([])
        elif tag in ("td", "th") and not self._in_forest:
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")
        if tag == "section":
            self._section = None
        elif tag != "a":
            self.handle_data(" " * (not self._in_cell))

    def handle_data(self, data):
        if self._in_cell:
            self.rows[-1][-1] += data
        if self._section is not None:
            self._section.append(data)

    def row(self, first):
        """The last row that starts so."""
        return next(row for row in reversed(self.rows) if row[0] == first)

    def saved(self, folder):
        (folder / "report.html").write_bytes(self.files["report.html"])
        return folder / "report.html"
