-- Each distinct way in which an event table spells a code, with its names and its number of rows.
-- The GROUP BY after the joins keeps a concept that is listed twice from being counted twice.
-- A source value is wanted if there is no source concept, or only a standard or local one, which may hide a code.
SELECT concept_id, value_concept_id, raw_source_id, source_concept_id, source_value, source_vocabulary, source_code,
  source_name, vocabulary_id, concept_code, concept_name, concept_class_id, SUM(n_rows) AS n_rows
FROM (
  SELECT u.concept_id, u.value_concept_id, u.source_concept_id AS raw_source_id, MAX(s.concept_id) AS source_concept_id,
    CASE WHEN MAX(s.concept_id) IS NULL OR MAX(CASE WHEN @may_hide_code THEN 1 ELSE 0 END) = 1
      THEN @short_value END AS source_value,
    MAX(s.vocabulary_id) AS source_vocabulary, MAX(s.concept_code) AS source_code, MAX(s.concept_name) AS source_name,
    MAX(c.vocabulary_id) AS vocabulary_id, MAX(c.concept_code) AS concept_code, MAX(c.concept_name) AS concept_name,
    MAX(c.concept_class_id) AS concept_class_id, MAX(u.n_rows) AS n_rows
  FROM (
    SELECT concept_id, value_concept_id, source_concept_id, source_value, COUNT_BIG(*) AS n_rows
    FROM (SELECT concept_id, @value AS value_concept_id, source_concept_id, source_value FROM @events e) e
    GROUP BY concept_id, value_concept_id, source_concept_id, source_value
  ) u
  LEFT JOIN @concept s ON s.concept_id = u.source_concept_id AND s.concept_id <> 0
  LEFT JOIN @concept c ON c.concept_id = u.concept_id AND c.concept_id <> 0
  GROUP BY u.concept_id, u.value_concept_id, u.source_concept_id, u.source_value
) named
GROUP BY concept_id, value_concept_id, raw_source_id, source_concept_id, source_value, source_vocabulary, source_code,
  source_name, vocabulary_id, concept_code, concept_name, concept_class_id
