-- What labels a member's records: each merged observation period, and each outcome day (which has no end_day).
@rules
SELECT o.person_id, o.start_day, o.end_day
FROM periods o
JOIN members j ON j.person_id = o.person_id
UNION ALL
SELECT DISTINCT m.person_id, m.event_day AS start_day, CAST(NULL AS INT) AS end_day
FROM dated m
JOIN members j ON j.person_id = m.person_id
WHERE m.is_outcome = 1
