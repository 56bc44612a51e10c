-- How many persons have each of a concept set's commonest codes. The site check names only those that enough have.
SELECT @counts
FROM @events e
WHERE @test
