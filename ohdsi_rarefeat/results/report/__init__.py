"""The HTML report, built from the results tables alone.

Another report can be made of the same pieces:

- `blocks` has what a page holds: `Section`, `Text`, `Table`, `Figure`, `Fold` and a few more. All strings are text.
- `formats` prints numbers, intervals and protected counts. What it returns sorts by value in a `Table`.
- `forest.Forest` draws any rows of estimates, pooled ones too. `svg.Canvas` is for other figures.
- `page.page_files` turns the sections into `report.html` and `figures/*.svg`.

>>> from ohdsi_rarefeat.results.report import blocks, forest, formats, page
>>> sites = [("A", 0.71, 0.66, 0.76), ("B", 0.78, 0.70, 0.86)]
>>> lines = [forest.Line(site, [forest.Mark(*auroc)], formats.interval(*auroc)) for site, *auroc in sites]
>>> figure = blocks.Figure("auroc", "AUROC by site", forest.Forest(lines, "AUROC", "AUROC (95% CI)").drawing())
>>> table = blocks.Table.of("Sites", sites, {"Site": lambda row: row[0], "AUROC": lambda row: formats.number(row[1])})
>>> list(page.page_files("A network study", ["2 sites"], [blocks.Section("sites", "Sites", [figure, table])]))
['report.html', 'figures/auroc.svg']
"""

from ohdsi_rarefeat.results.bundle import Results


def report_files(results: Results) -> dict[str, bytes]:
    """`report.html` and its figures, by their paths in a run's folder."""
    return {"report.html": results._repr_html_().encode()}
