-- How many rows of a table pass a test.
SELECT COUNT_BIG(*) AS n_rows FROM @rows r WHERE @test
