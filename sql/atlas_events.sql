-- An ATLAS cohort as an event: its start dates.
(SELECT person_id, CAST(event_date AS DATE) AS event_date FROM @cohort c)
