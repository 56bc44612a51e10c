-- Concepts by id or by code.
SELECT concept_id, vocabulary_id, concept_code, COALESCE(concept_name, concept_code) AS concept_name
FROM @concept c
WHERE @test
