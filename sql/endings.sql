-- Some events, dated by their ends. One without an end, or with an end before its start, ends when it starts.
(SELECT e.*, CASE WHEN end_date > start_date THEN end_date ELSE start_date END AS event_date FROM @events e)
