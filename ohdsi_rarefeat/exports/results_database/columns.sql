-- Each column of a schema, with its type and whether it must have a value. DuckDB and PostgreSQL run it as it is.
SELECT table_name, column_name, lower(data_type), is_nullable = 'NO'
FROM information_schema.columns
WHERE table_catalog = current_database() AND table_schema = ?
ORDER BY table_name, ordinal_position
