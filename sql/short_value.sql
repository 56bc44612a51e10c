-- The source value of an event u, if it is short enough to be a code or a pair. Longer text stays in the database.
CASE WHEN LEN(REPLACE(u.source_value, ' ', '')) <= 30 THEN u.source_value END
