-- Death as an event: the earliest row.
(SELECT person_id, MIN(death_date) AS event_date FROM @death d GROUP BY person_id)
