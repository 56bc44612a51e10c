"""A throwaway PostgreSQL server on the loopback interface."""

import io
import itertools
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import psycopg2
from pyarrow import csv

from tests.support.programs import free_port

SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c autovacuum=off"
_TYPES = {"DOUBLE": "double precision", "FLOAT": "real", "TINYINT": "smallint", "HUGEINT": "numeric"}


def binaries():
    """The folder of the newest installed server, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class PostgresServer:
    """Has three roles: `reader` may only SELECT, `scratch` may also make temp tables, and `admin` owns everything."""

    def __init__(self, port, password):
        self.port, self.password = port, password
        self.url, self.temp_url, self.admin_url = (self.url_of(role) for role in ("reader", "scratch", "admin"))
        self._numbers = itertools.count(1)

    def url_of(self, role):
        return f"postgresql://{role}:{self.password}@127.0.0.1:{self.port}/postgres"

    @contextmanager
    def cursor(self):
        """The owner's cursor. Its work is committed when the block ends."""
        with closing(psycopg2.connect(self.admin_url)) as connection, connection, connection.cursor() as cursor:
            yield cursor

    def execute(self, sql):
        """Run SQL as the owner, and return any rows."""
        with self.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def copy(self, path, schema=None, *, tables=None, analyze=True):
        """Copy the tables of a DuckDB file into a new schema, without indexes, and return the schema's name."""
        schema = schema or f"cdm_{next(self._numbers)}"
        with duckdb.connect(str(path), read_only=True) as source, self.cursor() as cursor:
            cursor.execute(f"CREATE SCHEMA {quoted(schema)}")
            for table, columns in _columns(source).items():
                if tables is None or table in tables:
                    target = f"{quoted(schema)}.{quoted(table)}"
                    cursor.execute(f"CREATE UNLOGGED TABLE {target} ({', '.join(columns)})")
                    _fill(cursor, target, source.sql(f"FROM {quoted(table)}"))
                    if analyze:
                        cursor.execute(f"ANALYZE {target}")
            cursor.execute(f"GRANT USAGE ON SCHEMA {quoted(schema)} TO reader, scratch")
            cursor.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {quoted(schema)} TO reader, scratch")
        return schema

    def _make_roles(self):
        self.execute(
            f"""REVOKE ALL ON DATABASE postgres FROM PUBLIC;
            REVOKE CREATE ON SCHEMA public FROM PUBLIC;
            CREATE ROLE reader LOGIN PASSWORD '{self.password}';
            CREATE ROLE scratch LOGIN PASSWORD '{self.password}';
            GRANT CONNECT ON DATABASE postgres TO PUBLIC;
            GRANT TEMP ON DATABASE postgres TO scratch"""
        )


def _columns(source):
    listing = source.sql(
        "SELECT table_name, column_name, data_type FROM information_schema.columns"
        " WHERE table_schema = 'main' ORDER BY table_name, ordinal_position"
    )
    tables = {}
    for table, column, kind in listing.fetchall():
        tables.setdefault(table, []).append(f"{quoted(column)} {_TYPES.get(kind, kind)}")
    return tables


def _fill(cursor, target, rows):
    for batch in rows.to_arrow_reader(500_000):
        text = io.BytesIO()
        csv.write_csv(batch, text, csv.WriteOptions(include_header=False))
        text.seek(0)
        cursor.copy_expert(f"COPY {target} FROM STDIN (FORMAT csv, FREEZE)", text, size=1 << 20)


@contextmanager
def running_postgres():
    """Start a server in a new folder. Both are gone when the block ends."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    server = PostgresServer(free_port(), secrets.token_hex(12))
    with tempfile.TemporaryDirectory(prefix="rarefeat_postgres_") as name:
        folder, data = Path(name), f"{name}/data"

        def run(program, *arguments):
            done = subprocess.run([binaries() / program, *arguments], user=user, cwd=name, capture_output=True)
            if done.returncode:
                log = "".join(path.read_text() for path in folder.glob("log"))
                raise RuntimeError(f"{program} failed: {done.stderr.decode()}{log}")

        (folder / "password").write_text(server.password)
        if user:
            for path in (folder, folder / "password"):
                shutil.chown(path, user)
        run(
            "initdb", data, "-U", "admin", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N"
        )
        run("pg_ctl", "start", "-D", data, "-l", "log", "-o", f"-p {server.port} {SETTINGS}")
        try:
            server._make_roles()
            yield server
        finally:
            run("pg_ctl", "stop", "-D", data, "-m", "immediate")
