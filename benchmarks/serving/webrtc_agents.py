"""What the WebRTC benchmarks serve. Importing this keeps aiortc on loopback, which by itself it never uses."""

import aioice.ice

from firstword.agent import Agent

aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: ["127.0.0.1"]
paced = Agent("paced")


def __getattr__(name: str) -> Agent:
    if name != "churned":
        raise AttributeError(name)
    from firstword.agent.server import webrtc
    from tests.agent.server.webrtc_caller import agent

    webrtc.CONNECT_S, aioice.ice.CONSENT_INTERVAL = 3, 0.5  # or the calls that are waiting to be given up would pile up
    return agent
