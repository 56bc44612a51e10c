-- Every column in the file.
SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns() WHERE database_name = current_database()
