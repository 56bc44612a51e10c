-- The vocabulary release.
SELECT vocabulary_version FROM @vocabulary v WHERE vocabulary_id = 'None'
