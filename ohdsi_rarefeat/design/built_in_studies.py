"""The study files that come with the package. Finding them imports no library, so `rarefeat init` starts at once."""

from pathlib import Path

from ohdsi_rarefeat.core.files import bundled

RECOMMENDED = Path(__file__).with_name("recommended.yaml")
"""The study file that `rarefeat init` writes unless it is given a name."""


def built_in() -> dict[str, Path]:
    """The built-in studies, by name."""
    return {path.stem: path for path in sorted(bundled("cohort_definitions").glob("*.yaml"))}
