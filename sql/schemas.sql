-- Every schema that the session can see.
SELECT SCHEMA_NAME FROM @information_schema.SCHEMATA
