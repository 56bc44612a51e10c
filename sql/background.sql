-- A seeded sample of persons, whose codes teach a selector which codes go together. Cohort members are then dropped.
@sample
SELECT person_id, index_day, place
FROM members
