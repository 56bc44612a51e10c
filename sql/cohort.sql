-- A row for each entry.
@rules
SELECT person_id, failed_step, DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), index_date) AS index_day, age,
  gender_concept_id, race_concept_id, ethnicity_concept_id, end_day, n_spans, death_day, death_spread, @found
FROM judged
