import json

import pytest

from ohdsi_rarefeat.cohorts.atlas.compiler import compile_definition
from ohdsi_rarefeat.core.errors import InputError
from tests.support.atlas import definition, rule

DEATH = {"Death": {}}


def condition(**filters):
    return definition({"ConditionOccurrence": filters})


def nested(depth):
    return {"Type": "ALL", "Groups": [nested(depth - 1)]} if depth else rule(DEATH)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "PrimaryCriteria: this key is required"),
        ({"expression": "{"}, "not JSON"),
        ({"PrimaryCriteria": []}, "PrimaryCriteria: give keys and values"),
        (definition(InclusionRule=[]), "InclusionRule: unknown key. Did you mean 'InclusionRules'"),
        (definition({"ConditionOcurrence": {}}), "Did you mean 'ConditionOccurrence'"),
        (definition({"Death": {}, "Specimen": {}}), "exactly one kind"),
        (definition({"CustomEra": {}}), "incomplete"),
        (condition(CodesetId="1 OR 1=1"), "CodesetId"),
        (condition(CodesetId=9), "concept set 9"),
        (condition(CodeSet=1), "CodeSet is misspelt"),
        (condition(Age={"Op": "gt"}), "Age lacks its Value"),
        (condition(Age={"Op": "bt", "Value": 1}), "Age lacks its Extent"),
        (definition({"VisitOccurrence": {"DateAdjustment": {"StartOffset": 1, "EndOffset": 0}}}), "from a start date"),
        ({"items": []}, "This is an ATLAS concept set"),
        (definition({"VisitDetail": {}}), "cannot compile VisitDetail"),
        (definition({"Measurement": {"Abnormal": True}}), "cannot compile Measurement.Abnormal"),
        (condition(Age={"Op": "> 0 OR", "Value": 1}), "unknown operator"),
        (condition(OccurrenceStartDate={"Op": "gt", "Value": "2010-02-30"}), "2010-2-30 is not a date"),
        (condition(OccurrenceStartDate={"Op": "gt", "Value": "June"}), "YYYY-MM-DD"),
        (condition(StopReason={"Op": "!startsWith", "Text": "a"}), "operator of StopReason"),
        (definition({"Measurement": {"ValueAsString": {"Op": "eq", "Text": "a"}}}), "does not apply"),
        (definition(concepts=["1) OR (1=1"]), "CONCEPT_ID"),
        (definition(AdditionalCriteria=rule({"Dead": {}})), "AdditionalCriteria.CriteriaList.0.Criteria"),
        (definition(AdditionalCriteria={"Type": "SOME"}), "AdditionalCriteria.Type"),
        (definition(AdditionalCriteria={"Type": "AT_LEAST"}), "needs a Count"),
        (definition(EndStrategy={"DateOffset": {"DateField": "StartDate", "Offset": "x"}}), "Offset"),
        (definition(EndStrategy={"DateOffset": {"DateField": "End", "Offset": 1}}), "DateOffset.DateField"),
        (definition(EndStrategy={"CustomEra": {"DrugCodesetId": 1, "Gap": 30}}), "CustomEra.Gap"),
        (condition(GenderCS={"CodesetId": 1, "IsExcluded": True}), "GenderCS has the unknown key"),
        (definition(AdditionalCriteria=nested(40)), "levels of nesting"),
        (definition(*[DEATH] * 501), "over 500 criteria"),
    ],
)
def test_a_malformed_definition_is_refused_by_name(given, message):
    with pytest.raises(InputError, match=message):
        compile_definition(given)


@pytest.mark.parametrize("text", ["a'b", "a\\", "a;b", "a -- b", "@cdm_database_schema", "{1}?{2}", "a\nb", "#x"])
def test_text_that_could_leave_its_quotes_is_refused(text):
    with pytest.raises(InputError, match="the text of StopReason"):
        compile_definition(condition(StopReason={"Op": "contains", "Text": text}))


def test_names_never_reach_the_sql():
    name = "x'; DROP TABLE person; --"
    given = definition(Title=name, InclusionRules=[{"name": name, "description": name, "expression": rule(DEATH)}])
    given["ConceptSets"][0]["name"] = given["ConceptSets"][0]["expression"]["items"][0]["concept"]["CONCEPT_NAME"] = (
        name
    )
    assert compile_definition(given) == compile_definition(definition(InclusionRules=[{"expression": rule(DEATH)}]))


def test_nulls_and_the_web_api_wrapper_change_nothing():
    expected = compile_definition(definition())
    assert (
        compile_definition(condition(CodesetId=1, Age=None, Gender=[], First=False) | {"CensorWindow": None})
        == expected
    )
    assert compile_definition({"id": 5, "name": "Mine", "expression": json.dumps(definition())}) == expected


def test_an_end_window_is_about_the_end_date_unless_it_says_otherwise():
    window = {"Start": {"Days": 7, "Coeff": 1}, "End": {"Coeff": 1}}
    sql = compile_definition(definition(AdditionalCriteria=rule({"VisitOccurrence": {}}, EndWindow=window)))
    assert "A.END_DATE >= DATEADD(day,7,P.START_DATE)" in sql
