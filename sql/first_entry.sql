-- Each person's first entry event that may be the index, or else their first of all, which a later step rules out.
SELECT person_id, COALESCE(MIN(CASE WHEN @may_be_index THEN event_date END), MIN(event_date)) AS index_date
  FROM matches
  WHERE in_0 = 1 AND person_id IS NOT NULL AND event_date IS NOT NULL
  GROUP BY person_id
