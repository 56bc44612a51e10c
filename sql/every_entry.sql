-- Each day on which a person has an entry event.
SELECT DISTINCT person_id, event_date AS index_date
  FROM matches
  WHERE in_0 = 1 AND person_id IS NOT NULL AND event_date IS NOT NULL
