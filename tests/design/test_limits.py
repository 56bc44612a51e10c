"""YAML and JSON past a limit are refused before they cost much."""

import json
import time
import tracemalloc

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.design import yaml_nodes, yaml_text
from ohdsi_rarefeat.design.reading import MODEL_JSON, JsonLimits, parse_json

SMALL = JsonLimits(size=200, values=70, containers=60)


def read_json(content, limits=SMALL):
    return parse_json(content, "a.json", limits, advice="Save it again.")


def peak_bytes_to_refuse(read, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_yaml_is_refused_at_the_first_value_too_many(monkeypatch):
    monkeypatch.setattr(yaml_nodes, "MAX_VALUES", 1000)
    assert len(yaml_text.parse("{" + "".join(f"k{n}: 1, " for n in range(999)) + "}", "a.yaml")) == 999
    text = b"[" + b"1," * 2_000_000 + b"this: is: not: reached"
    assert peak_bytes_to_refuse(lambda: yaml_text.parse(text, "a.yaml"), "over 1,000 values") < 1e6


@pytest.mark.parametrize(
    "text",
    [
        "- &n0 [1, 1]\n" + "".join(f"- &n{n + 1} [*n{n}, *n{n}]\n" for n in range(30)),
        f"[&long {'x' * 10_000}, {'*long, ' * 501}]",
        f"[&long {'x' * 10_000}, {'{*long : 1}, ' * 501}]",
    ],
    ids=["values", "text", "keys"],
)
def test_aliases_are_counted_without_being_expanded(text):
    assert peak_bytes_to_refuse(lambda: yaml_text.parse(text, "a.yaml"), "runaway alias") < 1e6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- &n0 [1]\n" + "".join(f"- &n{n + 1} [*n{n}]\n" for n in range(60)), "nested more than 50"),
        ("a: 1\nb: [*I10]", "line 2: this alias has no anchor"),
        ("a: 1\n---\nb: 2", "line 3: a second document"),
        ("a: 1\n[b]: 2", "line 2: a key must be a plain word"),
        (b"a: caf\xe9\n", "not UTF-8"),
        ("a: \udce9", "not UTF-8"),
    ],
    ids=range(6),
)
def test_faulty_yaml_is_named(text, message):
    with pytest.raises(InputError, match=message):
        yaml_text.parse(text, "a.yaml")


def test_a_long_run_of_digits_takes_no_longer_than_other_text():
    text = "1" * 200_000 + "x"
    start = time.process_time()
    assert yaml_text.parse(text, "a.yaml") == text
    assert time.process_time() - start < 5  # a pattern that backtracks takes minutes


def test_a_value_may_be_left_out_in_braces():
    assert yaml_text.parse("{index_start:, index_end:}", "a.yaml") == {"index_start": None, "index_end": None}


def test_an_alias_takes_its_meaning_from_where_it_stands():
    read = yaml_text.parse("numbers: &both [042]\nconcept_sets: {a: {codes: {ICD9CM: *both}}}", "a.yaml")
    assert read == {"numbers": [42], "concept_sets": {"a": {"codes": {"ICD9CM": ["042"]}}}}


def documents(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12)


WORDS = st.text("ab :,?#-[{'\"\\\n\té😀").map("x{}".format)


@given(documents(WORDS | st.integers(-99, 99) | st.booleans() | st.none(), WORDS), st.booleans(), st.booleans())
def test_what_pyyaml_writes_is_read_back(document, flow, unicode):
    text = yaml.safe_dump([document, document], default_flow_style=flow, allow_unicode=unicode)
    assert yaml_text.parse(text.encode(), "a.yaml") == [document, document]


@given(documents(st.text() | st.integers() | st.none(), st.text()), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_json_within_the_limits_is_read_back(document, encoding):
    assert read_json(json.dumps(document, ensure_ascii=False).encode(encoding), MODEL_JSON) == document


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" " * 201, "over 200 bytes"),
        (b"[" + b"1," * 70 + b"1]", "over 70 values"),
        (b"[" * 61, "over 60 lists and objects"),
        (b"[" * 51 + b"]" * 51, "nested more than 50"),
        (b'{\n"a": }', r"not JSON \(line 2"),
        (b'["\xe9"]', "UTF-8"),
    ],
    ids=range(6),
)
def test_faulty_json_is_named_with_the_advice(content, message):
    with pytest.raises(InputError, match=rf"^a.json .*{message}.* Save it again\.$"):
        read_json(content)


@pytest.mark.parametrize(("content", "message"), [(b"[" * 100_000, "nested"), (b"1" * 5000, "digits")], ids=range(2))
def test_json_that_python_itself_gives_up_on_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        read_json(content, MODEL_JSON)


def test_a_model_of_millions_of_empty_objects_is_refused_unparsed():
    content = b"[" + b"{}," * 5_000_000 + b"{}]"
    assert peak_bytes_to_refuse(lambda: read_json(content, MODEL_JSON), "lists and objects") < 1e6
