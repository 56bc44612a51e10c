-- What labels a member's records: each merged observation period, and each outcome day (which has no end_day).
@rules
SELECT o.person_id, o.start_day, o.end_day
FROM periods o
JOIN members j ON j.person_id = o.person_id
UNION ALL
SELECT DISTINCT m.person_id, DATEDIFF(DAY, j.index_date, m.event_date) AS start_day, CAST(NULL AS INT) AS end_day
FROM matches m
JOIN members j ON j.person_id = m.person_id
WHERE m.@is_outcome = 1 AND m.event_date IS NOT NULL
