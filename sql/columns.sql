-- Every column that the session can see.
SELECT table_schema, table_name, column_name, data_type FROM @information_schema.columns
