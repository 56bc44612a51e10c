"""A part of the simulated CDM, for tests whose time goes into copying or scanning tables."""

import duckdb

from ohdsi_rarefeat.cdm.tables import EVENT_TABLES, TABLES

CONCEPT_COLUMNS = {
    "concept": "concept_id",
    "concept_ancestor": "descendant_concept_id",
    "concept_relationship": "concept_id_1",
}


def write_smaller(source, path, *, one_in):
    """One person in `one_in`, and of the vocabulary only the ICD categories and what their rows use or lie under."""
    columns = [
        (table, column.name)
        for table in (*EVENT_TABLES, "visit_occurrence")
        for column in TABLES[table].values()
        if column.name.endswith("concept_id")
    ]
    with duckdb.connect(path, config={"threads": 1}) as database:
        database.execute(f"ATTACH '{source}' AS whole (READ_ONLY)")
        for (table,) in database.sql("SELECT table_name FROM duckdb_tables()").fetchall():
            rows = database.table(f"whole.{table}")
            if table not in CONCEPT_COLUMNS:
                (rows.filter(f"person_id % {one_in} = 0") if "person_id" in rows.columns else rows).create(table)
        used = " UNION ".join(f"SELECT {column} FROM {table}" for table, column in columns)
        database.execute(
            f"""CREATE TEMP TABLE kept AS {used}
            UNION SELECT ancestor_concept_id FROM whole.concept_ancestor WHERE descendant_concept_id IN ({used})
            UNION SELECT concept_id FROM whole.concept WHERE length(concept_code) <= 3"""
        )
        for table, column in CONCEPT_COLUMNS.items():
            database.execute(f"CREATE TABLE {table} AS FROM whole.{table} WHERE {column} IN (FROM kept)")
    return path
