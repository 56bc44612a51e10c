-- One table's rows that hold a number for a covariate, each flagged with the covariates that it belongs to.
-- The number travels as text, which keeps its digits whatever its size.
SELECT person_id, event_date, @digits AS value_text, unit_concept_id, unit_source_value,
    @flags
  FROM @events e
  WHERE value_as_number IS NOT NULL AND @test
