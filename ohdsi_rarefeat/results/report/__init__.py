"""The HTML report, built from the results tables alone."""

from ohdsi_rarefeat.results.bundle import Results


def report_files(results: Results) -> dict[str, bytes]:
    """`report.html` and its figures, by their paths in a run's folder."""
    return {"report.html": results._repr_html_().encode()}
