-- What ATLAS shows of the concepts in an exported cohort definition.
SELECT concept_id, @columns FROM @rows c WHERE @test
