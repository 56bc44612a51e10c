-- What labels a member's records: each merged observation period (kind 0), and each day with an outcome (kind 1)
-- or a competing event (kind 2).
@rules
SELECT o.person_id, 0 AS kind, o.start_day, o.end_day
FROM periods o
JOIN members j ON j.person_id = o.person_id
UNION ALL
SELECT DISTINCT m.person_id, CASE WHEN m.is_outcome = 1 THEN 1 ELSE 2 END AS kind, m.event_day AS start_day,
  m.event_day AS end_day
FROM dated m
JOIN members j ON j.person_id = m.person_id
WHERE m.event_day IS NOT NULL AND (m.is_outcome = 1 OR @is_competing)
