-- One table's part of code_events.sql.
SELECT @table_number AS table_number, person_id, event_date, concept_id, source_concept_id, source_value,
      @value AS value_concept_id, visit_occurrence_id
    FROM @events e
    WHERE @test
