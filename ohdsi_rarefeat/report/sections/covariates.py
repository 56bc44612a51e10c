"""What the covariates are."""

from collections import defaultdict

from ohdsi_rarefeat.features.covariate_settings import MeasurementCovariate
from ohdsi_rarefeat.features.covariates import covariates_of
from ohdsi_rarefeat.report.formats import listed
from ohdsi_rarefeat.report.run import Part, Run


def definitions(run: Run) -> str:
    """A sentence for each list of covariates that some data sets have."""
    datasets_with = defaultdict(list)
    for part in run.parts:
        datasets_with[_defined(part)].append(part.name)
    sentences = []
    for defined, names in datasets_with.items():
        where = f" of {listed(names)}" if len(names) < len(run.parts) else ""
        what = f"also have these covariates: {defined}" if defined else "have no covariates"
        sentences.append(f"The models{where} {what}.")
    return " ".join(sentences)


def _defined(part: Part) -> str:
    """Covariates that came with a user's own data set have only their names."""
    if not part.run.has_database:
        return str(part.about.covariates)
    covariates = covariates_of(part.run.settings.datasets[part.name])
    return "; ".join(f"{each.name}\xa0=\xa0{each.definition()}" for each in covariates)


def missing_values(run: Run) -> str:
    """What became of missing values."""
    entries = (entry for settings in run.settings.datasets.values() for entry in settings.covariates)
    names = list(dict.fromkeys(entry.name for entry in entries if isinstance(entry, MeasurementCovariate)))
    if not names:
        return "Nothing is imputed."
    return f"Missing values of {listed(names)} are flagged, and replaced by a value typical of the training persons."
