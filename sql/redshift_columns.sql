-- The columns of some tables, those of shared databases and external tables included.
SELECT schema_name, table_name, column_name, data_type FROM svv_all_columns WHERE database_name = @name AND @test
