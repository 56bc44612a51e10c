"""YAML text as a tree of nodes, refused as soon as it passes a limit.

PyYAML's own composer would build the whole tree before anything could be counted.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import yaml

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design.reading import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES


@dataclass(slots=True)
class Text:
    line: int
    value: str
    is_quoted: bool


@dataclass(slots=True)
class Items:
    line: int
    items: list[Node]


@dataclass(slots=True)
class Pairs:
    line: int
    pairs: list[tuple[Text, Node]]


Node = Text | Items | Pairs


def compose(text: str | bytes, source: str) -> Node | None:
    """The one document in `text`, or None if there is none. An alias is the very node that its anchor names."""
    try:
        return _document(text, source)
    except InputError:
        raise
    except (yaml.reader.ReaderError, UnicodeEncodeError) as error:
        raise InputError(f"{source} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{source} has a backslash escape that is no character. Use single quotes there.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{source}, line {line}, is not valid YAML: {error.problem}. "
            "Indent with spaces, and put quotes around text that holds a colon."
        ) from None


def _document(text: str | bytes, source: str) -> Node | None:
    """libyaml is many times quicker than PyYAML's own parser, but refuses a few valid forms, such as `{key:}`."""
    if yaml.__with_libyaml__:
        with suppress(yaml.scanner.ScannerError):
            return _Composer(yaml.parse(text, yaml.CBaseLoader), source).document()
    return _Composer(yaml.parse(text, yaml.BaseLoader), source).document()


@dataclass(frozen=True, slots=True)
class _Anchor:
    """A named node, and what it adds to the document each time that an alias repeats it."""

    node: Node
    values: int
    characters: int


class _Composer:
    def __init__(self, events: Iterator[yaml.Event], source: str) -> None:
        self.events = events
        self.source = source
        self.anchors: dict[str, _Anchor | None] = {}  # None until the node has ended
        self.values = 0
        self.characters = 0

    def document(self) -> Node | None:
        root = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if root is not None:
                    raise InputError(f"{self._at(event)}: a second document starts here. Remove the --- before it.")
                root = self._node(event, depth=0)
        return root

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self._repeated(event)
        if event.anchor is None:
            return self._written(event, depth)
        self.anchors[event.anchor] = None
        values_before = self.values
        characters_before = self.characters
        node = self._written(event, depth)
        self.anchors[event.anchor] = _Anchor(node, self.values - values_before, self.characters - characters_before)
        return node

    def _written(self, event: yaml.NodeEvent, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise too_deep(self.source)
        if isinstance(event, yaml.ScalarEvent):
            self._count(1, len(event.value))
            return Text(_line(event), event.value, is_quoted=bool(event.style))
        self._count(1, 0)
        if isinstance(event, yaml.SequenceStartEvent):
            return Items(_line(event), [self._node(item, depth + 1) for item in self._children()])
        return Pairs(_line(event), [self._pair(key, depth + 1) for key in self._children()])

    def _children(self) -> Iterator[yaml.NodeEvent]:
        """The first event of each child of the list or mapping that is being read."""
        while isinstance(event := next(self.events), yaml.NodeEvent):
            yield event

    def _pair(self, event: yaml.NodeEvent, depth: int) -> tuple[Text, Node]:
        key = self._node(event, depth)
        if not isinstance(key, Text):
            raise InputError(f"{self._at(event)}: a key must be a plain word.")
        self.values -= 1  # a key is no value
        return key, self._node(next(self._children()), depth)

    def _repeated(self, alias: yaml.AliasEvent) -> Node:
        if alias.anchor not in self.anchors:
            raise InputError(f"{self._at(alias)}: this alias has no anchor. Put quotes around text that starts with *.")
        anchor = self.anchors[alias.anchor]
        if anchor is None:
            raise InputError(f"{self._at(alias)}: a runaway alias stands inside the value that it names. Remove it.")
        self._count(anchor.values, anchor.characters)
        return anchor.node

    def _count(self, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_FILE_BYTES:
            raise InputError(
                f"{self.source} expands to over {MAX_VALUES:,} values or {MAX_FILE_BYTES:,} characters. "
                "Shorten its lists, or look for a runaway alias."
            )

    def _at(self, event: yaml.Event) -> str:
        return f"{self.source}, line {_line(event)}"


def too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1
