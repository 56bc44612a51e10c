-- A test for a long list of ids on SQL Server, to which the list is then one constant.
@column IN (SELECT CAST(value AS BIGINT) FROM STRING_SPLIT('@ids', ','))
