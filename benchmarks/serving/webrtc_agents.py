"""What the WebRTC benchmarks serve. Importing this keeps aiortc on loopback, which by itself it never uses."""

import aioice.ice

from firstword.agent import Agent

aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: ["127.0.0.1"]
paced = Agent("paced")


def __getattr__(name: str) -> Agent:
    if name != "churned":
        raise AttributeError(name)
    from tests.agent.server.webrtc_caller import agent

    return agent
