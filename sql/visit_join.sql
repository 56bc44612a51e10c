-- Adds the visit v of each event u.
LEFT JOIN @visit_occurrence v ON v.visit_occurrence_id = u.visit_occurrence_id AND v.person_id = u.person_id
