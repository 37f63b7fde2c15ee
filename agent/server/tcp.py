"""A TCP port beside the web server, for a protocol that has no authentication of its own."""

from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import TypeAlias

import anyio
from anyio.abc import SocketAttribute, SocketListener, SocketStream, TaskGroup, TaskStatus

from firstword.agent.server.engine import Engine
from firstword.agent.server.listening import listen
from firstword.agent.server.occasional import Occasional
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.net import is_loopback

logger = get_logger(__name__)

Handler: TypeAlias = Callable[[SocketStream, Engine], Awaitable[None]]
Network: TypeAlias = IPv4Network | IPv6Network

SPARE_CONNECTIONS = 256  # beyond `max_sessions`, for those that are idle or are being turned away
RETRY_S = 0.1  # after a failure to accept, as when the process has no descriptor left
GONE = (anyio.EndOfStream, anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class TcpService:
    """`handle` gets each connection, which is closed when it returns. It admits its own sessions.

    `name` is the protocol's, and in lower case its flag's.
    """

    def __init__(self, name: str, port: int, handle: Handler, engine: Engine) -> None:
        self.name, self.port = name, port
        """Once it is listening, the port is the one that it got."""
        self._handle, self._engine = handle, engine
        self._allowed = networks(engine.settings.allowed_addresses)
        self.host = listening_host(engine.settings.host, self._allowed)
        self._connections = 0
        self._log = Occasional(logger)

    @property
    def url(self) -> str:
        return f"tcp://[{self.host}]:{self.port}" if ":" in self.host else f"tcp://{self.host}:{self.port}"

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """When the server drains the port closes, and open connections go on until this is cancelled."""
        bound = listen(self.host, self.port, flags=f"--{self.name.lower()} port", dual_stack=self.host == "::")
        self.port = bound.getsockname()[1]
        if not self._allowed and not is_loopback(self._engine.settings.host):
            logger.warning(
                "%s has no authentication, so it stays on loopback; name its clients with --allow", self.name
            )
        async with (
            anyio.create_task_group() as connections,
            await SocketListener.from_socket(bound) as listener,
            anyio.create_task_group() as accepting,
        ):
            accepting.start_soon(self._accept, listener, connections)
            task_status.started()
            await self._engine.closing.wait()
            accepting.cancel_scope.cancel()

    async def _accept(self, listener: SocketListener, connections: TaskGroup) -> None:
        while True:
            try:
                connections.start_soon(self._serve, await listener.accept())
            except OSError as error:
                self._log.warning("%s could not take a connection (%s)", self.name, describe(error))
                await anyio.sleep(RETRY_S)

    async def _serve(self, stream: SocketStream) -> None:
        self._connections += 1
        try:
            if not (peer := str(stream.extra(SocketAttribute.remote_address, ("",))[0])):
                return  # it has already gone
            if not self._allows(peer):
                self._log.warning("%s refused %s; add it to --allow if it is yours", self.name, peer)
            elif self._connections > self._engine.max_sessions + SPARE_CONNECTIONS:
                self._log.warning("%s refused %s, since too many connections are open", self.name, peer)
            else:
                await self._handle(stream, self._engine)
        except* GONE:
            pass
        except* Exception as errors:
            ours = errors.split(FirstwordError)[1] is None
            logger.warning("A connection to %s was dropped: %s", self.name, describe(errors), exc_info=not ours)
        finally:
            self._connections -= 1
            await anyio.aclose_forcefully(stream)

    def _allows(self, peer: str) -> bool:
        address = ip_address(peer.partition("%")[0])
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self._allowed) if self._allowed else address.is_loopback


def networks(addresses: Sequence[str]) -> list[Network]:
    """Each may hold several, with commas between them."""
    found = []
    for text in (text for each in addresses for text in each.replace(",", " ").split()):
        try:
            found.append(ip_network(text, strict=False))
        except ValueError:
            raise FirstwordError(
                f"{text!r} in allowed_addresses is no IP address or network; write it like 192.168.1.20 or 10.0.0.0/24"
            ) from None
    return found


def listening_host(web_host: str, allowed: Sequence[Network]) -> str:
    """Allowing another machine opens this port to it, even while the web server stays on loopback."""
    if all(network.is_loopback for network in allowed):
        return "::1" if web_host == "::1" else "127.0.0.1"
    if not is_loopback(web_host):
        return web_host
    return "::" if any(network.version == 6 for network in allowed) else "0.0.0.0"
