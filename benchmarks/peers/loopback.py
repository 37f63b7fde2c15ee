"""Importing this turns telemetry off, and keeps this process's Python sockets on loopback for good."""

import os
import sys
from typing import Any

HOST = "127.0.0.1"
refused_hosts: set[str] = set()


def _refuse_other_hosts(event: str, args: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in (HOST, HOST.encode()):
        refused_hosts.add(str(host))
        raise OSError(f"the benchmark only talks to {HOST}, not {host}")


os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # native code, which the hook cannot see
os.environ["NO_PROXY"] = os.environ["no_proxy"] = HOST
sys.addaudithook(_refuse_other_hosts)
