-- How many observation periods there are, and how many start or end on a day that has not come.
SELECT COUNT_BIG(*) AS n_periods,
  COUNT_BIG(CASE WHEN start_date > GETDATE() THEN 1 END) AS n_starting,
  COUNT_BIG(CASE WHEN end_date > GETDATE() THEN 1 END) AS n_ending
FROM @observation_period o
