-- The source value of an event u, where it has no source concept s and is short enough to be a code.
CASE WHEN s.concept_id IS NULL THEN CASE WHEN LEN(REPLACE(u.source_value, ' ', '')) <= 10 THEN u.source_value END END
