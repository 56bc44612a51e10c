-- The latest observed day, counted from 1970.
SELECT DATEDIFF(DAY, DATEFROMPARTS(1970, 1, 1), MAX(end_date)) AS last_day FROM @periods o
