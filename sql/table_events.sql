-- One table's part of code_events.sql.
-- Without the CASE, DuckDB compares a long list with the statistics of each block, which is slower than reading it.
SELECT @table_number AS table_number, person_id, event_date, concept_id, source_concept_id, source_value,
      @value AS value_concept_id, visit_occurrence_id
    FROM @events e
    WHERE CASE WHEN @test THEN 1 ELSE 0 END = 1
