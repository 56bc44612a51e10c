"""The network report, built from the pooled tables and the network scores' files."""

from ohdsi_rarefeat.report.blocks import Section
from ohdsi_rarefeat.report.formats import plural
from ohdsi_rarefeat.report.network import cards, consensus, findings, methods, performance, ratios, sites
from ohdsi_rarefeat.report.network.merged import Merged
from ohdsi_rarefeat.report.page import page_files
from ohdsi_rarefeat.results.network import Thresholds


def report_files(merged: Merged, thresholds: Thresholds) -> dict[str, bytes]:
    """`report.html` and its figures."""
    sections = [
        Section("findings", "Findings", findings.findings(merged)),
        Section("score", "Score card", cards.cards(merged)),
        Section("risk", "Risk ratios", ratios.ratios(merged)),
        Section("external", "External validation", performance.external(merged)),
        Section("performance", "Performance", performance.performance(merged)),
        Section("sites", "Sites", sites.sites(merged)),
        Section("consensus", "What the sites agree on", consensus.agreement(merged, thresholds)),
        Section("methods", "Methods", methods.methods(merged)),
    ]
    study = merged.study
    every_site = merged.rows("sites")
    about = ["Network report", f"Round {study.round}", plural(len(every_site), "site")]
    about.append(f"Design {study.design_hash[:12]}")
    is_simulated = any(site.is_simulated for site in every_site)
    return page_files(study.title or study.name, about, sections, simulated=is_simulated)
