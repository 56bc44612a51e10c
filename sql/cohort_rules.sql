-- The start of every query about a cohort. An entry is a person_id with an index_date, from which its days count.
-- "judged" has a row for each entry, and "members" has those whose failed_step is 0.
WITH matches AS (
  @matches
),
entries AS (
  @entries
),
spans AS (
  SELECT o.person_id, e.index_date, DATEDIFF(DAY, e.index_date, o.start_date) AS start_day,
    DATEDIFF(DAY, e.index_date, o.end_date) AS end_day
  FROM @periods o
  JOIN entries e ON e.person_id = o.person_id
  WHERE o.start_date <= o.end_date
),
-- A span opens a new period unless an earlier one overlaps or touches it.
openings AS (
  SELECT person_id, index_date, start_day, end_day,
    CASE WHEN start_day - 1 <= MAX(end_day) OVER (
      PARTITION BY person_id, index_date ORDER BY start_day, end_day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) THEN NULL ELSE start_day END AS opens
  FROM spans
),
periods AS (
  SELECT person_id, index_date, MIN(start_day) AS start_day, MAX(end_day) AS end_day, COUNT(*) AS n_spans
  FROM (
    SELECT person_id, index_date, start_day, end_day,
      MAX(opens) OVER (
        PARTITION BY person_id, index_date ORDER BY start_day, COALESCE(opens, start_day + 1) ROWS UNBOUNDED PRECEDING
      ) AS opened
    FROM openings
  ) s
  GROUP BY person_id, index_date, opened
),
deaths AS (
  SELECT person_id, MIN(death_date) AS first_date, MAX(death_date) AS last_date FROM @death d GROUP BY person_id
),
-- A record that is dated after the day of death is no outcome.
dated AS (
  SELECT m.*, e.index_date, DATEDIFF(DAY, e.index_date, m.event_date) AS event_day,
    CASE WHEN m.@outcome_flag = 1 AND m.event_date <= COALESCE(d.first_date, m.event_date) THEN 1 ELSE 0 END
      AS is_outcome
  FROM matches m
  JOIN entries e ON e.person_id = m.person_id
  LEFT JOIN deaths d ON d.person_id = m.person_id
),
findings AS (
  SELECT person_id, index_date, @findings
  FROM (SELECT d.* @ranks FROM dated d) m
  GROUP BY person_id, index_date
),
facts AS (
  SELECT f.*, CAST(YEAR(e.index_date) AS INT) - p.year_of_birth AS age,
    p.gender_concept_id, p.race_concept_id, p.ethnicity_concept_id, o.start_day, o.n_spans,
    CASE WHEN DATEDIFF(DAY, e.index_date, d.first_date) - o.end_day BETWEEN 1 AND @days_until_death
      THEN DATEDIFF(DAY, e.index_date, d.first_date) ELSE o.end_day END AS end_day,
    DATEDIFF(DAY, e.index_date, d.first_date) AS death_day,
    DATEDIFF(DAY, d.first_date, d.last_date) AS death_spread
  FROM entries e
  JOIN findings f ON f.person_id = e.person_id AND f.index_date = e.index_date
  LEFT JOIN periods o ON o.person_id = e.person_id AND o.index_date = e.index_date AND o.start_day <= 0 AND o.end_day >= 0
  LEFT JOIN (
    SELECT person_id, MIN(year_of_birth) AS year_of_birth, MAX(gender_concept_id) AS gender_concept_id,
      MAX(race_concept_id) AS race_concept_id, MAX(ethnicity_concept_id) AS ethnicity_concept_id
    FROM @person p
    GROUP BY person_id
  ) p ON p.person_id = e.person_id
  LEFT JOIN deaths d ON d.person_id = e.person_id
),
tested AS (
  SELECT f.*, CASE
    @failures
    ELSE 0 END AS failed_rule
  FROM facts f
),
judged AS (
  SELECT t.*, @failed_step AS failed_step FROM tested t
),
-- The GROUP BY keeps PostgreSQL from judging a person again for each event that is joined to them.
members AS (
  SELECT person_id, index_date, DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), index_date) AS index_day
  FROM judged
  WHERE failed_step = 0
  GROUP BY person_id, index_date
)
