-- The database's earliest conditions, of which only a short digest is kept: it tells this database from others.
SELECT DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), event_date) AS event_day, person_id, concept_id,
  @short_value AS source_value
FROM (
  SELECT TOP 200 event_date, person_id, concept_id, source_value
  FROM @condition_occurrence e
  WHERE event_date IS NOT NULL AND person_id IS NOT NULL
  ORDER BY event_date, person_id
) u
