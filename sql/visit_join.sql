-- Adds the visit v of each event u. Only the members' visits are held in memory.
LEFT JOIN (
    SELECT v.* FROM @visit_occurrence v JOIN members m ON m.person_id = v.person_id
  ) v ON v.visit_occurrence_id = u.visit_occurrence_id AND v.person_id = u.person_id
