-- How many concepts lie under some concepts, to tell the broad ones.
SELECT ancestor_concept_id, COUNT_BIG(*) AS n_descendants
FROM @concept_ancestor a
WHERE ancestor_concept_id <> descendant_concept_id AND @test
GROUP BY ancestor_concept_id
