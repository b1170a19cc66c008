"""An emulator of Apache Doris on loopback. Prints its query and HTTP ports, then serves until killed.

The user is `root`, with the password in DORIS_PASSWORD. Tests script it with statements of its own:

    EMULATOR FAULT database name   queues a fault for one load
    EMULATOR QUIRK database name   changes the behaviour from now on
    EMULATOR RELEASE database      lets a load with the fault `hold` commit
    EMULATOR BACKEND database      selects the backend's address
    EMULATOR LOADS database        selects each load's table, label, outcome and rows
"""

import asyncio
import logging
import os
import socket
import threading
from http.server import ThreadingHTTPServer

import duckdb
from mysql_mimic import IdentityProvider, MysqlServer, NativePasswordAuthPlugin, Session, User
from mysql_mimic.connection import Connection
from mysql_mimic.errors import MysqlError
from mysql_mimic.results import ResultColumn
from mysql_mimic.types import ColumnType
from sqlglot.errors import SqlglotError
from statements import Rows, Statements
from store import DorisError, Store
from stream_load import Backend, Frontend, Node

PASSWORD = os.environ["DORIS_PASSWORD"]
STORE = Store()


class Users(IdentityProvider):  # type: ignore[misc]
    async def get_user(self, username: str) -> User:
        password = PASSWORD if username == "root" else os.urandom(16).hex()
        return User(username, NativePasswordAuthPlugin.create_auth_string(password), NativePasswordAuthPlugin.name)


def script(verb: str, name: str, argument: str = "") -> Rows | int:
    database = STORE.database(name)
    if verb == "LOADS":
        return [[str(part) for part in load] for load in database.loads], ["table", "label", "outcome", "rows"]
    if verb == "BACKEND":
        return [[f"127.0.0.1:{Node.backend_port}"]], ["address"]
    if verb == "RELEASE":
        database.released.set()
    else:
        (database.faults.append if verb == "FAULT" else database.quirks.add)(argument)
    return 0


class DorisSession(Session):  # type: ignore[misc]
    async def init(self, connection: Connection) -> None:
        await super().init(connection)
        self.statements, self.affected, plain_ok = Statements(STORE), 0, connection.ok
        connection.ok = lambda **fields: plain_ok(**{"affected_rows": self.affected} | fields)

    async def close(self) -> None:
        self.statements.rollback()

    async def handle_query(self, sql: str, attrs: dict[str, str]) -> object:
        try:
            with STORE.lock:
                result = script(*sql.split()[1:]) if sql.startswith("EMULATOR ") else self.statements.run(sql)
        except (DorisError, SqlglotError, duckdb.Error) as error:
            raise MysqlError(str(error)) from error
        if not isinstance(result, int):
            return result[0], [ResultColumn(name, ColumnType.VARCHAR) for name in result[1]]
        self.affected = result
        if sql.startswith("INSERT") and not self.statements.label:
            quirks = next((db.quirks for name, db in STORE.databases.items() if f"`{name}`" in sql), set())
            if "drop_an_insert_reply" in quirks:
                quirks.remove("drop_an_insert_reply")
                self.connection.stream.writer.transport.abort()
        return None


class HttpServer(ThreadingHTTPServer):
    request_queue_size = 128


def serve_http(handler: type[Node]) -> int:
    server = HttpServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


async def main() -> None:
    logging.getLogger("mysql_mimic").setLevel(logging.CRITICAL)
    # Bound and never listening, so that a connection to it is refused.
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    Node.store, Node.credentials, Node.closed_port = STORE, f"root:{PASSWORD}", closed.getsockname()[1]
    Node.backend_port = serve_http(Backend)
    server = MysqlServer(DorisSession, identity_provider=Users())
    await server.start_server(host="127.0.0.1", port=0)
    print(server.sockets()[0].getsockname()[1], serve_http(Frontend), flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
