"""Explains each technical term right after the block in which a page first uses it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ohdsi_rarefeat.report.blocks import Block, Bullets, Definitions, Figure, Fold, Panels, Section, Table, Text

# By term: the pattern of its uses, and its meaning. A meaning uses no other term without explaining it.
TERMS: dict[str, tuple[str, str]] = {
    "AUROC": (
        r"AUROC",
        "Take one person who had the outcome and one who did not. It is the chance that the first was given the higher "
        "risk: 0.5 is a coin toss, and 1 is perfect.",
    ),
    "AUPRC": (
        r"AUPRC",
        "How many of those who are flagged as at risk have the outcome, averaged over all cut-offs. Guessing scores "
        "the share of everyone who has it.",
    ),
    "95% CI": (r"95% CI|95% intervals?", "The confidence interval: the range of values that fit these data."),
    "p": (
        r"p(?=\xa0[=<]| values?| is | compare|$)",
        "How often chance alone would give a difference this large. Under 0.05 is usually taken as more than chance.",
    ),
    "Risk ratio": (
        r"risk ratios?",
        "The risk of those who have something, divided by the risk of the others: 1 is no difference, 2 is twice as "
        "likely and 0.5 is half as likely.",
    ),
    "Lasso": (r"lasso", "The usual way to predict from health records. It picks single codes and gives each a weight."),
    "Logistic regression": (r"logistic regression", "A model that adds up a weight for each fact about a person."),
    "Boosted trees": (r"boosted trees", "A model that adds up many small sets of yes-or-no questions about a person."),
    "Greedy search": (r"greedy search", "It picks one code at a time: the one that tells most about all the others."),
    "Autoencoder": (
        r"autoencoders?",
        "A program that learns to rebuild a whole record from a small part of it, and so finds the telling codes.",
    ),
    "Primary analysis": (r"primary analysis", "The one that the study named beforehand. The findings rest on it."),
    "Baseline": (r"baselines?", "A simpler or more usual method, shown for comparison."),
    "Cohort": (r"cohort", "The persons who were studied."),
    "Index date": (r"index date", "The day on which a person enters the study. Day 1 is the day after it."),
    "Risk window": (r"risk window", "The days on which the outcome counts."),
    "Training and validation": (
        r"(?:training|validation) (?:persons?|records?|data|part)",
        "Everything is learned from the training persons, and then checked on the others: the validation persons.",
    ),
    "Censored": (r"censor(?:ed|s|ing)", "Left the database early, so that it is not known if the outcome followed."),
    "Competing event": (r"competing events?", "An event such as death, after which the outcome cannot happen."),
    "Covariate": (r"covariates?", "A fact other than a code that every model is given, such as age or sex."),
    "Feature": (r"features?", "One input of a model: a code, or a group of codes."),
    "Selection": (r"selections?|selectors?", "The codes or groups that one method, the selector, picked."),
    "Replicate": (r"replicates?", "One repeat of the search for groups, on a random part of the persons."),
    "Calibration": (r"calibration", "Whether predicted risks come true: of 100 persons given 20%, about 20 should."),
    "Cross-validation": (
        r"cross-validat\w+",
        "The persons are divided into parts, or folds. Each part in turn tests what was learned from the others.",
    ),
    "Standard error": (r"standard errors?", "How much an estimate would typically vary from sample to sample."),
    "Standard deviation": (r"standard deviations?", "How far values typically lie from their mean."),
    "Log-odds": (
        r"log-odds",
        "The scale on which a model adds up its weights. For a rare outcome, adding 0.7 about doubles the risk.",
    ),
    "Odds ratio": (r"odds ratios?", "For a rare outcome, about how many times the risk grows, all else being equal."),
    "SHAP value": (r"SHAP", "How far one input moves one person's predicted risk, up or down."),
    "Net benefit": (
        r"net benefit",
        "The share of persons who would rightly be treated, less a penalty for those who would be treated in vain.",
    ),
    "F1": (r"F1", "From 0 to 1. It is high only if most cases are flagged, and most of those flagged are cases."),
    "Cross-entropy": (r"cross-entropy", "How wrong a set of guesses is, counting confident mistakes most."),
    "Pooled": (r"pooled", "Combined over the sites, with more weight for those whose figures are surer."),
    "I\N{SUPERSCRIPT TWO}": (
        "I\N{SUPERSCRIPT TWO}",
        "How much of the difference between sites is more than chance. Over 50% means that they disagree.",
    ),
    "Prediction interval": (r"prediction intervals?", "The range in which the value at a new site is expected."),
}
_NAMES = list(TERMS)
_USES = re.compile(
    r"\b(?:" + "|".join(f"({pattern})" for pattern, _ in TERMS.values()) + r")(?!\w)", re.IGNORECASE | re.MULTILINE
)


def terms_in(text: str) -> list[str]:
    """The terms that a text uses, in order.

    >>> terms_in("An AUROC of 0.8 (95% CI 0.7 to 0.9)")
    ['AUROC', '95% CI']
    """
    return list(dict.fromkeys(_NAMES[found.lastindex - 1] for found in _USES.finditer(text) if found.lastindex))


def explained(sections: Iterable[Section]) -> list[Section]:
    """The sections with `Definitions` put in. What a fold explains is explained again outside it."""
    known: set[str] = set()
    return [Section(each.id, each.title, _with_definitions(each.blocks, known)) for each in sections]


def _with_definitions(blocks: Iterable[Block], known: set[str]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold):
            yield replace(block, blocks=list(_with_definitions(block.blocks, set(known))))
            continue
        yield block
        if new := [term for term in terms_in("\n".join(_prose(block))) if term not in known]:
            known.update(new)
            yield Definitions({term: TERMS[term][1] for term in new})


def _prose(block: Block) -> Iterator[str]:
    """A block's own words, without those that come from the data."""
    match block:
        case Text():
            yield from (block.lead, block.text, block.aside)
        case Bullets():
            yield from (text for item in block.items for text in _prose(item))
        case Panels():
            yield from (text for figure in block.blocks for text in _prose(figure))
        case Table() if block.rows:
            yield from (block.caption, *block.headings, block.note)
        case Figure():
            forest = block.drawing.table
            yield from (block.caption, block.note)
            yield from (forest.text_heading, forest.axis_label, *forest.legend.values()) if forest else ()
