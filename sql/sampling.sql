-- The step that an entry fails, when the last step is a sample. Persons are drawn in the order of a cube of their id,
-- so a refresh of the database does not change the order of those who were already there.
CASE WHEN failed_rule = 0 AND DENSE_RANK() OVER (
      PARTITION BY failed_rule ORDER BY (((@mixed * @mixed) % @prime) * @mixed) % @prime, person_id
    ) > @size THEN @step ELSE failed_rule END
