-- What lies above or under some concepts.
SELECT ancestor_concept_id, descendant_concept_id
FROM @concept_ancestor a
WHERE ancestor_concept_id <> descendant_concept_id AND @test
