-- Every column that the session can see.
SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, DATA_TYPE FROM @information_schema.COLUMNS
