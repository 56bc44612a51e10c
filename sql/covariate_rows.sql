-- The members' rows from which covariates are computed. Days are counted from 1970.
@rules
SELECT DISTINCT person_id, event_day, @columns
FROM (
  SELECT u.person_id, DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), u.event_date) AS event_day, @own_columns,
    DATEDIFF(DAY, j.first_entry, u.event_date) AS after_first_entry,
    DATEDIFF(DAY, j.last_entry, u.event_date) AS after_last_entry
  FROM @rows u
  JOIN (
    SELECT person_id, MIN(index_date) AS first_entry, MAX(index_date) AS last_entry FROM members GROUP BY person_id
  ) j ON j.person_id = u.person_id
  WHERE u.event_date IS NOT NULL
) near
WHERE @day_test
