-- The columns of some tables and views. Oracle's DATE has a time of day, and its whole numbers are NUMBERs of scale 0.
SELECT owner, table_name, column_name,
  CASE WHEN data_type = 'DATE' THEN 'TIMESTAMP' WHEN data_type = 'NUMBER' AND data_scale = 0 THEN 'BIGINT'
    ELSE data_type END AS data_type
FROM all_tab_columns
WHERE @test
