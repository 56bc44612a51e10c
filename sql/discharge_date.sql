-- The day on which an event u is complete: the end of its visit v, unless it is a drug.
CASE WHEN u.table_number <> @drugs AND v.visit_end_date > u.event_date THEN v.visit_end_date ELSE u.event_date END
