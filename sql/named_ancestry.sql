-- What lies above some concepts in the clinical hierarchies, with its codes, to match groups of standard concepts.
SELECT a.descendant_concept_id, a.ancestor_concept_id, c.vocabulary_id, c.concept_code
FROM @concept_ancestor a
JOIN @concept c ON c.concept_id = a.ancestor_concept_id
WHERE a.ancestor_concept_id <> a.descendant_concept_id AND @test AND @vocabulary_test
