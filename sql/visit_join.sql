-- Adds the visit v of each event u. Only the members' visits are held in memory.
LEFT JOIN (
    SELECT v.* FROM @visit_occurrence v WHERE v.person_id IN (SELECT person_id FROM members)
  ) v ON v.visit_occurrence_id = u.visit_occurrence_id AND v.person_id = u.person_id
