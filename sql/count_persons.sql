-- How many persons have each of some codes. The site check names only those that enough have.
SELECT @counts
FROM @events e
WHERE @test
