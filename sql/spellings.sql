-- Each distinct way in which an event table spells a code, with its names and its number of rows.
SELECT concept_id, raw_source_id, source_concept_id, source_value, source_vocabulary, source_code, source_name,
  vocabulary_id, concept_code, concept_name, concept_class_id, SUM(n_rows) AS n_rows
FROM (
  SELECT u.concept_id, u.source_concept_id AS raw_source_id, s.concept_id AS source_concept_id,
    @short_value AS source_value,
    s.vocabulary_id AS source_vocabulary, s.concept_code AS source_code, s.concept_name AS source_name,
    c.vocabulary_id, c.concept_code, c.concept_name, c.concept_class_id, u.n_rows
  FROM (
    SELECT concept_id, source_concept_id, source_value, COUNT_BIG(*) AS n_rows
    FROM @events e
    GROUP BY concept_id, source_concept_id, source_value
  ) u
  LEFT JOIN @concept s ON s.concept_id = u.source_concept_id AND s.concept_id <> 0
  LEFT JOIN @concept c ON c.concept_id = u.concept_id AND c.concept_id <> 0
) named
GROUP BY concept_id, raw_source_id, source_concept_id, source_value, source_vocabulary, source_code, source_name,
  vocabulary_id, concept_code, concept_name, concept_class_id
