-- The observation periods, with the database's last real day in place of an end that stands for "still observed".
-- That day is the latest real start or end of a period, or the latest condition of someone who is still observed.
(
    SELECT o.person_id, o.start_date, CASE WHEN o.end_date > @horizon THEN z.last_date ELSE o.end_date END AS end_date
    FROM @observation_period o
    CROSS JOIN (
      SELECT MAX(seen) AS last_date
      FROM (
        SELECT CASE WHEN end_date > @horizon THEN start_date ELSE end_date END AS seen FROM @observation_period p
        UNION ALL
        SELECT event_date AS seen
        FROM @condition_occurrence e
        WHERE person_id IN (SELECT person_id FROM @observation_period p WHERE end_date > @horizon)
      ) s
      WHERE seen <= @horizon
    ) z
  )
