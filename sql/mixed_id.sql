-- A person's id, moved by the seed to some number from 0 to under the prime. An id may be negative.
(((CAST(person_id AS BIGINT) % @prime + @prime) * @scale + @shift) % @prime)
