-- What lies above some concepts in the clinical hierarchies.
SELECT ancestor_concept_id, descendant_concept_id
FROM @concept_ancestor a
WHERE ancestor_concept_id <> descendant_concept_id AND @test
  AND ancestor_concept_id IN (SELECT concept_id FROM @concept c WHERE @vocabulary_test)
