"""An MCP server over a small SQLite database of its own: on standard input, or with a port over HTTP."""

import os
import sqlite3
import sys

try:
    from mcp.server.fastmcp import FastMCP as Server
    from mcp.server.fastmcp.exceptions import ToolError
except ImportError:  # version 2 of the SDK
    from mcp.server.mcpserver import MCPServer as Server
    from mcp.server.mcpserver.exceptions import ToolError

server = Server("shop")
database = sqlite3.connect(":memory:", check_same_thread=False)
database.executescript("""
create table orders (item text, amount integer);
insert into orders values ('tea', 12), ('pot', 40), ('tea', 30), ('tea', 7);
""")


@server.tool()
def query(sql: str) -> str:
    """Runs one SQL statement on the table orders(item, amount)."""
    try:
        return str(database.execute(sql).fetchall())
    except sqlite3.Error as error:  # version 2 keeps any other error's text from the client
        raise ToolError(str(error)) from None


@server.tool()
def crash() -> str:
    os._exit(1)


if sys.argv[1:]:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
