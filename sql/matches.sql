-- One table's rows that any rule looks for, each flagged with the sets that it belongs to.
SELECT person_id, event_date, @flags
  FROM @events e
  WHERE @test
