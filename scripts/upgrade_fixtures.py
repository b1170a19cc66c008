"""Has release 0.1.0 fill a database of each kind, and dumps it for the tests in integration_tests/upgrade.

Usage: upgrade_fixtures.py BINARY

Needs psql, pg_dump, mysql and mysqldump on the PATH, and throwaway servers in TEST_POSTGRES_URL, TEST_MYSQL_URL and
TEST_MARIADB_URL. The binary leaves every staging table itself, when it is killed or fails; none is derived by hand.
"""

import hashlib
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "integration_tests/upgrade/fixtures"
HEADER = "-- Made by release 0.1.0, through scripts/upgrade_fixtures.py. Do not edit.\n"
EMITTED_AT = 1_704_067_200_000
DELETED_AT = "_ab_cdc_deleted_at"
INTEGER, TEXT, OBJECT = {"type": "integer"}, {"type": "string"}, {"type": "object"}
# Each field's schema and value.
EVERY_KIND: dict[str, tuple[Json, object]] = {
    "a-b": (TEXT, "it's a \\ and \u00e9"),
    "a_b": (TEXT, "underscore"),
    "flag": ({"type": "boolean"}, True),
    "amount": ({"type": "number"}, 12.5),
    "day": (TEXT | {"format": "date"}, "2024-01-31"),
    "seen at": (TEXT | {"format": "date-time", "airbyte_type": "timestamp_with_timezone"}, "2024-01-31T10:00:00Z"),
    "local": (TEXT | {"format": "date-time", "airbyte_type": "timestamp_without_timezone"}, "2024-01-31T10:00:00"),
    "opens": (TEXT | {"format": "time", "airbyte_type": "time_without_timezone"}, "10:00:00"),
    "owner": (OBJECT, {"id": 7}),
    "tags": ({"type": "array"}, [1, "two"]),
}


def output(*command: str, environment: dict[str, str] | None = None) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | (environment or {}))


class Database(ABC):
    config: Json
    # Statements that make an insert into `_airbyte_rejected` hang, and that undo this.
    stall: str
    unstall: str
    tables_query: str

    @abstractmethod
    def sql(self, statement: str) -> list[str]:
        """The first value of each row."""

    @abstractmethod
    def dump(self) -> str:
        """Names no schema."""

    @abstractmethod
    def remove(self) -> None: ...

    def staged_rows(self, table: str, kind: str) -> int:
        prefix = f"_airbyte_stage1_{hashlib.sha256(table.encode()).hexdigest()[:12]}_{kind}"
        names = [name for name in self.sql(self.tables_query) if name.startswith(prefix)]
        return sum(int(self.sql(f"SELECT count(*) FROM {name}")[0]) for name in names)


class Sqlite(Database):
    stall = """CREATE TRIGGER stall BEFORE INSERT ON _airbyte_rejected BEGIN
        SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n); END"""
    unstall = "DROP TRIGGER stall"
    tables_query = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def __init__(self, directory: Path) -> None:
        self.path = directory / "fixture.db"
        self.config = {"dialect": "sqlite", "path": str(self.path), "metrics_file": str(directory / "metrics.jsonl")}

    def sql(self, statement: str) -> list[str]:
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as connection:
            return [str(row[0]) for row in connection.execute(statement)]

    def dump(self) -> str:
        with closing(sqlite3.connect(self.path)) as connection:
            return "".join(f"{statement}\n" for statement in connection.iterdump())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def login(url: str) -> Json:
    parts = urlsplit(url)
    return {"host": parts.hostname, "port": parts.port, "username": parts.username, "password": parts.password}


class Postgres(Database):
    stall = """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(10); RETURN NEW; END';
        CREATE TRIGGER stall BEFORE INSERT ON _airbyte_rejected FOR EACH ROW EXECUTE FUNCTION stall()"""
    unstall = "DROP FUNCTION stall CASCADE"
    tables_query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"

    def __init__(self, url: str) -> None:
        self.url, self.schema = url, f"fixture_{uuid.uuid4().hex[:8]}"
        self.config = login(url) | {"dialect": "postgres", "database": urlsplit(url).path[1:], "schema": self.schema}
        self.sql(f"CREATE SCHEMA {self.schema}")

    def sql(self, statement: str) -> list[str]:
        options = {"PGOPTIONS": f"-c search_path={self.schema} -c client_min_messages=warning"}
        return output("psql", "-XqAt", "-c", statement, self.url, environment=options).splitlines()

    def dump(self) -> str:
        options = ["--inserts", "--no-owner", "--no-privileges", f"--schema={self.schema}"]
        lines = output("pg_dump", *options, self.url, environment={"PGTZ": "UTC"}).splitlines()
        noise = re.compile(r"$|--|\\|SET |SELECT pg_catalog|CREATE SCHEMA")
        return "".join(f"{line}\n" for line in lines if not noise.match(line)).replace(f"{self.schema}.", "")

    def remove(self) -> None:
        self.sql(f"DROP SCHEMA {self.schema} CASCADE")


class Mysql(Database):
    stall = "CREATE TRIGGER stall BEFORE INSERT ON _airbyte_rejected FOR EACH ROW SET @slept = SLEEP(10)"
    unstall = "DROP TRIGGER stall"
    tables_query = "SHOW TABLES"

    def __init__(self, url: str) -> None:
        self.schema = f"fixture_{uuid.uuid4().hex[:8]}"
        self.config = login(url) | {"dialect": "mysql", "database": self.schema}
        self.client("mysql", "-e", f"CREATE DATABASE {self.schema}")

    def client(self, program: str, *arguments: str) -> str:
        options = [f"--host={self.config['host']}", f"--port={self.config['port']}", f"-u{self.config['username']}"]
        options.append("--default-character-set=utf8mb4")
        return output(program, *options, *arguments, environment={"MYSQL_PWD": self.config["password"]})

    def sql(self, statement: str) -> list[str]:
        return self.client("mysql", "-NBe", statement, self.schema).splitlines()

    def dump(self) -> str:
        options = ["--compact", "--skip-extended-insert", "--column-statistics=0", "--set-gtid-purged=OFF"]
        lines = self.client("mysqldump", *options, "--no-tablespaces", self.schema).splitlines()
        # The dump's strings have backslash escapes, whatever the loading session's mode is.
        return "SET sql_mode = '';\n" + "".join(f"{line}\n" for line in lines if not line.startswith("/*!"))

    def remove(self) -> None:
        self.sql(f"DROP DATABASE {self.schema}")


@dataclass(frozen=True)
class Stream:
    name: str
    extra_fields: dict[str, Json] = field(default_factory=dict)
    key: str | None = None
    cursor: str | None = None
    overwrites: bool = False
    generation: int = 1
    minimum: int = 0

    def configured(self) -> Json:
        schema = {"type": "object", "properties": {"id": INTEGER, "v": TEXT} | self.extra_fields}
        return {
            "stream": {"name": self.name, "json_schema": schema, "supported_sync_modes": ["incremental"]},
            "sync_mode": "incremental",
            "destination_sync_mode": "overwrite" if self.overwrites else "append_dedup" if self.key else "append",
            "primary_key": [self.key.split(".")] if self.key else [],
            "cursor_field": [self.cursor] if self.cursor else [],
            "generation_id": self.generation,
            "minimum_generation_id": self.minimum,
            "sync_id": 100 + self.generation,
        }

    def record(self, data: Json) -> Json:
        return {"type": "RECORD", "record": {"stream": self.name, "emitted_at": EMITTED_AT, "data": data}}

    def complete(self) -> Json:
        status = {"stream_descriptor": {"name": self.name}, "status": "COMPLETE"}
        return {"type": "TRACE", "trace": {"type": "STREAM_STATUS", "emitted_at": EMITTED_AT, "stream_status": status}}


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError("the staging table did not fill")
        time.sleep(0.05)


@dataclass
class Release:
    binary: str
    database: Database
    directory: Path

    @contextmanager
    def running(self, stream: Stream, messages: list[Json], ends: bool) -> Iterator[subprocess.Popen[bytes]]:
        config, catalog = self.directory / "config.json", self.directory / "catalog.json"
        settings = {"flush_interval_seconds": 0, "on_rejected_row": "quarantine"}
        config.write_text(json.dumps(settings | self.database.config))
        catalog.write_text(json.dumps({"streams": [stream.configured()]}))
        command = [self.binary, "write", "--config", str(config), "--catalog", str(catalog)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            assert process.stdin
            process.stdin.write("".join(f"{json.dumps(message)}\n" for message in messages).encode())
            if ends:
                process.stdin.close()
            try:
                yield process
            finally:
                process.kill()

    def load(self, stream: Stream, rows: list[Json], exit_code: int = 0) -> None:
        with self.running(stream, [*map(stream.record, rows), stream.complete()], ends=True) as process:
            assert process.stdout
            printed = process.stdout.read().decode()
            assert process.wait() == exit_code, printed

    def kill(self, stream: Stream, rows: list[Json], kind: str) -> None:
        """Once a staging table of that kind has the rows. Only a merge, at the end of input, makes the kind `c`."""
        with self.running(stream, [*map(stream.record, rows)], ends=kind == "c"):
            wait_until(lambda: self.database.staged_rows(stream.name, kind) == len(rows))


def rows(v: str, *ids: int, **more: object) -> list[Json]:
    return [{"id": id, "v": v, **more} for id in ids]


def finish_tables(release: Release) -> None:
    lines = Stream("order lines", {name: schema for name, (schema, _) in EVERY_KIND.items()})
    release.load(lines, rows("stored", 1, **{name: value for name, (_, value) in EVERY_KIND.items()}))
    for name in ["a-b", "a_b"]:
        release.load(Stream(name), rows(name, 1))
    # The last row has no key, and is quarantined.
    accounts = rows("stored", 1, owner={"id": 10}) + rows("stored", 2, owner={"id": 20}) + rows("keyless", 3)
    owner = OBJECT | {"properties": {"id": INTEGER}}
    release.load(Stream("accounts", {"owner": owner}, key="owner.id"), accounts)
    # An append widens the cursor to text, so that a dedup awaits a refresh.
    release.load(Stream("tickets", {"at": INTEGER}, key="id", cursor="at"), rows("stored", 1, at=9))
    release.load(Stream("tickets", {"at": TEXT}), rows("stored", 2, at="x"))


def leave_staging(release: Release) -> None:
    customers = Stream("customers", {"at": INTEGER, DELETED_AT: TEXT}, key="id", cursor="at")
    release.load(customers, rows("stored", 1, 2, 3, at=1))
    delete = rows("staged", 2, at=5, **{DELETED_AT: "then"})
    release.kill(customers, rows("staged", 1, 4, at=5) + rows("stale", 4, at=2) + delete, "d")

    # The stream's stored key is not that of its staged rows, which have none.
    release.load(Stream("events", key="id"), rows("stored", 1))
    release.kill(Stream("events", generation=2, minimum=2), rows("staged", 2, 2, 3), "r")

    products = Stream("products", key="id")
    release.load(products, rows("stored", 1))
    release.kill(replace(products, generation=2, minimum=2), rows("stale", 2) + rows("staged", 2, 3), "r")

    prices = Stream("prices", overwrites=True)
    release.load(prices, rows("stored", 1))
    release.kill(prices, rows("staged", 2), "o")

    # A refused row makes the merge go by chunks, and it hangs as it sets that row aside.
    release.database.sql("CREATE TABLE stock (id bigint, v text, CONSTRAINT wholesome CHECK (v <> 'refused'))")
    release.database.sql(release.database.stall)
    release.kill(Stream("stock", key="id"), rows("staged", 1, 3) + rows("refused", 2), "c")
    release.database.sql(release.database.unstall)


def leave_airbytes_temp_table(release: Release, database: Postgres) -> None:
    """The takeover renames it, and then fails on a constraint."""
    digest = hashlib.sha256(f"{database.schema}_raw__stream_visits_airbyte_tmp".encode()).hexdigest()
    temp = f"{database.schema}visits{digest[:32]}"
    release.load(Stream("visits"), rows("stored", 1))
    database.sql(f"""CREATE TABLE {temp} (LIKE visits);
        INSERT INTO {temp} (_airbyte_raw_id, _airbyte_extracted_at, _airbyte_meta, _airbyte_generation_id, id, v)
        SELECT 'airbyte-' || id, '2023-01-01Z', '{{"changes": []}}', 1, id, 'staged' FROM generate_series(2, 3) id;
        ALTER TABLE visits ADD CONSTRAINT closed CHECK (id = 1)""")
    database.config["on_rejected_row"] = "fail"
    release.load(Stream("visits"), [], exit_code=1)
    database.sql("ALTER TABLE visits DROP CONSTRAINT closed")
    assert database.staged_rows("visits", "a") == 2


def make(name: str, release: Release) -> None:
    try:
        finish_tables(release)
        leave_staging(release)
        if isinstance(release.database, Postgres):
            leave_airbytes_temp_table(release, release.database)
        (FIXTURES / f"{name}.sql").write_text(HEADER + release.database.dump())
    finally:
        release.database.remove()


def main(binary: str) -> None:
    if not output(binary, "--version").rstrip().endswith(" 0.1.0"):
        sys.exit(f"{binary} is not release 0.1.0")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        make("sqlite", Release(binary, Sqlite(directory), directory))
        (FIXTURES / "metrics.jsonl").write_text((directory / "metrics.jsonl").read_text())
        make("postgres", Release(binary, Postgres(os.environ["TEST_POSTGRES_URL"]), directory))
        for name in ["mysql", "mariadb"]:
            make(name, Release(binary, Mysql(os.environ[f"TEST_{name.upper()}_URL"]), directory))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
