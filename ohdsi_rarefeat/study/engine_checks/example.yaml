# The self-test's example. The persons and the concept ids are invented, and no answer was taken from a database.

# OHDSI-SQL expressions, each with its value as text.
expressions:
  A date as text:
    sql: CAST(CAST('2012-02-29' AS DATE) AS VARCHAR(100))
    answer: "2012-02-29"
  DATEDIFF:  # over a leap day and a change to summer time
    sql: DATEDIFF(DAY, CAST('2011-12-31' AS DATE), CAST('2012-04-01' AS DATE))
    answer: "92"
  DATEADD:
    sql: CAST(CAST(DATEADD(DAY, 92, CAST('2011-12-31' AS DATE)) AS DATE) AS VARCHAR(100))
    answer: "2012-04-01"
  DATEFROMPARTS:
    sql: CAST(DATEFROMPARTS(1800, 2, 3) AS VARCHAR(100))
    answer: "1800-02-03"
  YEAR:  # this day lies in the first ISO week of 2013
    sql: CAST(YEAR(CAST('2012-12-31' AS DATE)) AS INT)
    answer: "2012"
  GETDATE:
    sql: CASE WHEN GETDATE() BETWEEN CAST('2025-01-01' AS DATE) AND CAST('2899-01-01' AS DATE) THEN 1 ELSE 0 END
    answer: "1"
  LEN:
    sql: LEN('I25.10')
    answer: "6"
  A 64-bit id:
    sql: CAST('9007199254740993' AS BIGINT)
    answer: "9007199254740993"
  A remainder:  # (p - 1) squared leaves 1, and the sign is the dividend's
    sql: (CAST(-2147483646 AS BIGINT) * 2147483646) % 2147483647
    answer: "-1"

tables:
  concept: |
    concept_id, vocabulary_id, concept_code, concept_name
    101, SNOMED,  entry,   Entry
    102, SNOMED,  child,   A kind of entry
    103, SNOMED,  outcome, Outcome
    201, ICD10CM, E11.9,   Diabetes
    202, ICD10CM, I10,     Hypertension
    203, ICD10CM, Z95.1,   Bypass graft
  concept_ancestor: |
    ancestor_concept_id, descendant_concept_id
    101, 102
  # 9007199254740993 has the outcome, -5 is observed to the end, and 3 dies. 4 enters too soon, 5 has hypertension on
  # two days, 6 has had the outcome before, and 7 is never observed.
  person: |
    person_id, year_of_birth, gender_concept_id
    9007199254740993, 1950, 0
    -5, 1940, 0
    3, 1960, 0
    4, 1960, 0
    5, 1960, 0
    6, 1960, 0
    7, 1960, 0
  observation_period: |
    person_id, observation_period_start_date, observation_period_end_date
    9007199254740993, 2010-01-01, 2011-12-31
    9007199254740993, 2012-01-01, 2014-12-31
    -5, 2008-01-01, 2999-12-31
    3, 2009-01-01, 2013-06-30
    4, 2010-01-01, 2013-12-31
    5, 2009-01-01, 2013-12-31
    6, 2009-01-01, 2013-12-31
  death: |
    person_id, death_date
    3, 2013-08-01
    3, 2013-07-10
  visit_occurrence: |
    visit_occurrence_id, person_id, visit_concept_id, visit_start_date, visit_end_date
    1, 9007199254740993, 105, 2012-01-08, 2012-01-15
    2, 9007199254740993, 105, 2012-02-28, 2012-03-04
    3, 3, 105, 2013-01-15, 2013-01-20
    4, 4, 105, 2011-05-01,
    5, 5, 105, 2011-05-01, 2011-05-02
  condition_occurrence: |
    person_id, condition_start_date, condition_concept_id, condition_source_concept_id, condition_source_value, visit_occurrence_id
    9007199254740993, 2011-03-01, 0, 202, I10,
    9007199254740993, 2011-03-02, 0, 201, E11.9,
    9007199254740993, 2012-01-10, 0, , j45909 , 1
    9007199254740993, 2012-03-01, 102, 202, I10, 2
    9007199254740993, 2012-11-05, 103, , ,
    9007199254740993, 2013-01-01, 101, , ,
    -5, 2014-05-31, 0, 202, I10,
    -5, 2014-05-31, 0, 202, I10,
    -5, 2014-06-01, 101, , ,
    3, 2013-01-15, 0, 201, E11.9, 3
    3, 2013-06-01, 101, , ,
    4, 2010-06-01, 101, 201, E11.9,
    5, 2011-02-01, 0, 202, I10,
    5, 2011-03-01, 0, 202, I10,
    5, 2011-06-01, 101, , ,
    6, 2010-06-01, 103, 201, E11.9,
    6, 2012-06-01, 101, 201, E11.9,
  observation: |
    person_id, observation_date, observation_concept_id, observation_source_concept_id
    9007199254740993, 2012-02-29, 0, 203
  measurement: |
    person_id, measurement_date, measurement_concept_id, value_as_number
    9007199254740993, 2011-12-01, 104, 99
    9007199254740993, 2012-02-01, 104, 123.4567
    3, 2013-06-01, 104, 50

seed: 9
concept_sets:
  entry: {domain: condition, concepts: [101]}
  outcome: {domain: condition, concepts: [103]}
  hypertension: {domain: condition, codes: {ICD10CM: [I10]}}
  weight: {domain: measurement, concepts: [104]}
  stay: {domain: visit, concepts: [105]}
cohort:
  entry: entry
  index_start: 2010-01-01
  washout_period: 365
  exclude: [{event: hypertension, from_day: -365, to_day: -1, at_least: 2}]
repeated_entries: {entry: stay, index: end, first: every, sample: 2}
outcome: {event: outcome, risk_window_end: 365}
history:
  covariates: [{name: hypertension, event: hypertension}, {name: weight, measurement: weight}, visit_count]
records: {record_days: 30, visits: [105]}

answers:
  Describing the database:  # the last observed month, and the faults
    - "2014-12-01"
    - 1 Persons without an observation period
    - 1 Observation periods that end in the future (taken to end with the database)
  Attrition:  # each step that removes anyone, and the persons left
    - 5 5
    - 6 4
    - 7 3
  Index dates and follow-up:  # person, index date, age, how follow-up ends, and on which day
    - -5 2014-06-01 74 0 213
    - 3 2013-06-01 53 2 39
    - 9007199254740993 2012-03-01 62 1 249
  Codes in a window:  # the last person has codes on days -366, -365, -51, -1 and 0
    - I10
    - E11.9
    - E11.9 J45.909 Z95.1
  Covariates:  # hypertension, weight, whether that is missing, and visits
    - 1 nan 1 0
    - 0 nan 1 1
    - 1 123.4567 0 2
  Background sample:  # person and index date, and then their codes
    - 5 2011-03-02
    - 6 2012-06-02
    - I10
    - E11.9
  Records:  # person, date, how follow-up ends, on which day, and codes. Records before the entry have no follow-up
    - 3 2013-01-20 - - E11.9
    - 9007199254740993 2012-01-15 - - J45.909
    - 9007199254740993 2012-03-04 1 246 I10
  Repeated entries, sampled:  # person and index date
    - 4 2011-05-01
    - 9007199254740993 2012-01-15
    - 9007199254740993 2012-03-04
