-- The site check's counts of faults that show only when two tables are compared, each under its number.
WITH observed AS (
  SELECT person_id, MIN(start_date) AS start_date, MAX(end_date) AS end_date
  FROM @observation_period o
  WHERE start_date <= end_date
  GROUP BY person_id
),
persons AS (
  SELECT person_id, COUNT_BIG(*) AS n_rows FROM @person p GROUP BY person_id
)
SELECT 0 AS fault, COUNT_BIG(*) AS n_rows FROM persons WHERE n_rows > 1
UNION ALL
SELECT 1, COUNT_BIG(*) FROM persons p LEFT JOIN observed o ON o.person_id = p.person_id WHERE o.person_id IS NULL
UNION ALL
SELECT 2, COUNT_BIG(*) FROM observed o LEFT JOIN persons p ON p.person_id = o.person_id WHERE p.person_id IS NULL
UNION ALL
SELECT 3, COUNT_BIG(*)
FROM @condition_occurrence e
JOIN observed o ON o.person_id = e.person_id
WHERE e.event_date < o.start_date OR e.event_date > o.end_date
