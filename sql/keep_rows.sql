-- Keeps the rows that the cohort's rules look for in a # table, which is private to the session and needs no right.
SELECT * INTO @name FROM (
  @rows
) m
