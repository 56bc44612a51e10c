-- The standard concepts that some source concepts map to.
SELECT concept_id_1, concept_id_2 FROM @relationships r WHERE relationship_id = 'Maps to' AND @test
