-- Tells Synapse from SQL Server, with which it shares its drivers.
SELECT CAST(SERVERPROPERTY('EngineEdition') AS INT)
