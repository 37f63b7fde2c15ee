"""A real MCP server: over standard input, or with the argument `http` on a free port, which it prints."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("kitchen", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="kitchen.process")
def process() -> str:
    return f"{os.getpid()} {os.environ.get('DISH')} {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def die() -> str:
    os._exit(1)


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
else:
    server.run()
