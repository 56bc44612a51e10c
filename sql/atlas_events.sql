-- An ATLAS cohort as an event: its start dates, or its end dates.
(SELECT person_id, CAST(@day AS DATE) AS event_date FROM @cohort c)
