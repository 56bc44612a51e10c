-- The database's earliest observation periods, for the same digest.
SELECT DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), start_date) AS start_day, person_id
FROM (
  SELECT TOP 200 start_date, person_id
  FROM @observation_period o
  WHERE start_date IS NOT NULL AND person_id IS NOT NULL
  ORDER BY start_date, person_id
) u
