-- A seeded sample of persons, as "members", each indexed on the day after one of their diagnoses.
-- A draw squares twice modulo the prime 2^31 - 1, so that every product fits in 64 bits on every engine.
WITH drawn AS (
  SELECT DISTINCT person_id, (mixed * mixed + @second_key) % 2147483647 AS draw
  FROM (
    SELECT person_id, (spread * spread + spread) % 2147483647 AS mixed
    FROM (
      SELECT person_id, ((CAST(person_id AS BIGINT) % 2147483647) * 1103515245 + @first_key) % 2147483647 AS spread
      FROM @person p
    ) s
  ) m
  WHERE (mixed * mixed + @second_key) % 2147483647 < @highest_draw
),
-- A period may be split over many rows, so the washout counts from the first of them.
observed AS (
  SELECT d.person_id, d.draw, MIN(o.start_date) AS start_date, MAX(o.end_date) AS end_date
  FROM @observation_period o
  JOIN drawn d ON d.person_id = o.person_id
  WHERE o.start_date <= o.end_date
  GROUP BY d.person_id, d.draw
),
-- The day with the lowest draw wins. It rides in the low digits of that draw, as days since 1800.
chosen AS (
  SELECT person_id, draw, MIN(((spread * spread) % 2147483647) * 1000000 + day_number) % 1000000 AS day_number
  FROM (
    SELECT person_id, draw, day_number, (draw + day_number * 1103515245) % 2147483647 AS spread
    FROM (
      SELECT o.person_id, o.draw, CAST(DATEDIFF(DAY, DATEFROMPARTS(1800, 1, 1), c.event_date) AS BIGINT) AS day_number
      FROM @condition_occurrence c
      JOIN observed o ON o.person_id = c.person_id
      WHERE DATEDIFF(DAY, o.start_date, c.event_date) >= @washout AND c.event_date <= o.end_date
    ) e
    WHERE day_number >= @first_day AND day_number <= @last_day
  ) s
  GROUP BY person_id, draw
),
members AS (
  SELECT person_id, DATEADD(DAY, index_day, DATEFROMPARTS(1970, 1, 1)) AS index_date, index_day, place
  FROM (
    SELECT person_id, CAST(day_number + 1 - @days_to_1970 AS INT) AS index_day,
      ROW_NUMBER() OVER (ORDER BY draw, person_id) AS place
    FROM chosen
  ) r
  WHERE place <= @most_persons
)
