"""Runs an export's OHDSI-SQL as its R script does."""

import re
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import psycopg2
from circe import sqlrender
from psycopg2.extras import execute_values

TEXT_COLUMNS = ("code", "last_code", "vocabulary_id", "unit_code")


def read_table(path):
    return pd.read_csv(path, dtype=dict.fromkeys(TEXT_COLUMNS, "str"), keep_default_na=False)


def script(folder, schema, dialect):
    """For the cohort in the temporary table `members`."""
    parameters = {"cohort_table": "#members", "cohort_ids": -1, "row_id_field": "subject_id"}
    sql = sqlrender.render((folder / "covariates.sql").read_text(), cdm_database_schema=schema, **parameters)
    statements = re.sub(r"(?m)^--.*", "", sql).split(";")
    return "\n".join(_translated(f"{each.strip()};", dialect) for each in statements if each.strip())


_translated = cache(sqlrender.translate)  # it is slow, and exports share most of their statements


def tables(folder, rows):
    """The temporary tables that the script expects. `rows` are those of a data set."""
    members = {"cohort_definition_id": 1, "subject_id": rows.person_id, "cohort_start_date": rows.index_date.dt.date}
    files = (folder / "code_rules.csv", folder / "units.csv")
    return {"members": pd.DataFrame(members)} | {f"rf_{file.stem}": read_table(file) for file in files if file.exists()}


def as_matrix(found, folder, rows):
    """Rows by covariates, from the tuples of rf_covariates."""
    divisors = read_table(folder / "covariates.csv").divisor.to_numpy()
    values = np.zeros((len(rows), len(divisors)))
    position = {person: at for at, person in enumerate(rows.person_id)}
    for person, number, value in found:
        values[position[person], number - 1] += float(value)
    return values / divisors


def covariates_on_duckdb(folder, path, rows):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"ATTACH '{path}' AS cdm (READ_ONLY); CREATE VIEW main.cohort AS FROM cdm.cohort")
        for name, frame in tables(folder, rows).items():
            database.from_df(frame.astype(dict.fromkeys(frame.select_dtypes("str"), object))).create(name)
        database.execute(script(folder, "cdm", "duckdb"))
        return as_matrix(database.sql("FROM rf_covariates").fetchall(), folder, rows)


def covariates_on_postgres(folder, server, schema, rows):
    """As a user who may only read and make temporary tables."""
    with closing(psycopg2.connect(server.temp_url)) as connection, connection.cursor() as cursor:
        for name, frame in tables(folder, rows).items():
            values = frame.astype(object).to_numpy().tolist()
            execute_values(
                cursor, f"CREATE TEMP TABLE {name} ({', '.join(frame)}) AS VALUES %s", values, page_size=10**6
            )
        cursor.execute(script(folder, schema, "postgresql"))
        cursor.execute("SELECT * FROM rf_covariates")
        return as_matrix(cursor.fetchall(), folder, rows)
