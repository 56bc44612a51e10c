"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class RarefeatError(Exception):
    """The base of every error that a user can act on.

    Its message names the cause and the way out, and never holds patient rows or passwords.

    Examples
    --------
    >>> import ohdsi_rarefeat as rf
    >>> try:
    ...     rf.load_study("mci")
    ... except rf.RarefeatError as error:
    ...     print(error)
    'mci' is neither a file nor a built-in study. Did you mean 'mci_ad'?
    """


class InputError(RarefeatError, ValueError):
    """An argument, a setting or a file is wrong."""


class NotEstimableError(InputError):
    """The data is too small or too uniform for this method. A study reports that and goes on."""


class DatabaseError(RarefeatError):
    """The database cannot be reached or read, or lacks something that the study needs."""


class EmptyCohortError(RarefeatError):
    """No person passed the cohort's rules."""

    attrition: "pd.DataFrame"
    """The table of steps. Its counts are exact, so the message leaves them out."""


class PluginError(RarefeatError):
    """A plugin is missing, broken or breaks its contract."""


class MissingLibraryError(RarefeatError, ImportError):
    """A method needs a library that a plain install leaves out."""


class RarefeatWarning(UserWarning):
    """Something that a user should know about a result that was still produced."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """End a message about an unknown name with the nearest valid one, or else with all of them.

    >>> suggest("laso", ["lasso", "tgl"])
    "Did you mean 'lasso'?"
    """
    names = sorted(choices)
    nearest = [name for name in names if name.lower() == word.lower()] or get_close_matches(word, names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names) or '(none)'}."
