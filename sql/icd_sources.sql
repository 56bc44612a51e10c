-- The ICD codes that map to some standard concepts, each with the number of concepts that it maps to.
-- A code that needs a value beside its concept is left out: the concept alone does not mean it.
SELECT r.concept_id_2, c.vocabulary_id, c.concept_code, COUNT(DISTINCT t.concept_id_2) AS n_targets
FROM @relationships r
JOIN @concept c ON c.concept_id = r.concept_id_1
JOIN @relationships t ON t.concept_id_1 = r.concept_id_1
WHERE r.relationship_id = 'Maps to' AND t.relationship_id IN ('Maps to', 'Maps to value')
  AND @test AND @vocabulary_test
GROUP BY r.concept_id_2, c.vocabulary_id, c.concept_code
HAVING MAX(CASE WHEN t.relationship_id = 'Maps to value' THEN 1 ELSE 0 END) = 0
