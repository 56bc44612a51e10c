-- The vocabularies that were loaded.
SELECT DISTINCT vocabulary_id FROM @concept c
