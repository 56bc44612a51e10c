-- Settings for one query on PostgreSQL. The planner underestimates a cohort about a thousandfold, and would then
-- pick nested loops that never end on unindexed tables. Compiling long id lists takes longer than running them.
SET LOCAL enable_nestloop = off;
SET LOCAL jit = off;
SET LOCAL work_mem = '256MB';
