"""What the server takes of a caller's offer, and which STUN and TURN servers it may use. No I/O."""

import ipaddress
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import FirstwordError

MOST_CANDIDATES = 16
ICE_URL = re.compile(
    r"(?P<scheme>stun|turns?):(?://)?(?:(?P<username>.+):(?P<credential>[^:]+)@)?"
    r"(?P<place>[\w.-]+(?::\d{1,5})?(?P<transport>\?transport=(?:udp|tcp))?)",
    re.ASCII,
)


class IceServer(NamedTuple):
    url: str
    username: str | None
    credential: str | None


def checked_ice_servers(entries: Sequence[str | dict[str, Any]]) -> list[IceServer]:
    """Each is an address, several with commas between, or a table as a browser takes. No error shows a password."""
    servers = []
    for number, entry in enumerate(entries, 1):
        table = entry if isinstance(entry, dict) else {"urls": entry.split(",")}
        urls = table.get("urls")
        for url in urls if isinstance(urls, list) and urls else [urls]:
            found = ICE_URL.fullmatch(str(url).strip())
            if not found or (found["scheme"] == "stun" and found["transport"]):
                raise FirstwordError(
                    f"entry {number} of ice_servers is not a STUN or TURN address; "
                    "write it like stun:HOST:3478, or like turn:USER:PASSWORD@HOST:3478"
                )
            login = (unquote(found[name]) if found[name] else table.get(name) for name in ("username", "credential"))
            username, credential = (None if value is None else str(value) for value in login)
            if found["scheme"] != "stun" and not (username and credential):
                raise FirstwordError(f"entry {number} of ice_servers has no login; write turn:USER:PASSWORD@HOST:3478")
            servers.append(IceServer(f"{found['scheme']}:{found['place']}", username, credential))
    return servers


def checked_offer(sdp: str, *, behind_nat: bool) -> str:
    """The offer, less the candidates that the server should send nothing to.

    A caller's own checks show where it is, so a server that can be reached needs none. One `behind_nat` must send
    first. It keeps those with a plain address, since a name that ends in .local would start mDNS queries.
    """
    lines = [line.strip() for line in sdp.strip().splitlines()]
    kinds = sorted(line[2:].partition(" ")[0] for line in lines if line.startswith("m="))
    if lines[:1] != ["v=0"] or not any(line.startswith("a=fingerprint:") for line in lines):
        raise Refused("invalid_offer", "this is not a WebRTC offer; send the `sdp` of createOffer()", "sdp")
    if kinds not in (["audio"], ["application", "audio"]) or " opus/48000" not in sdp.lower():
        message = "the offer must have one Opus audio track, and may have a data channel; leave out any other track"
        raise Refused("invalid_offer", message, "sdp")
    usable = [at for at, line in enumerate(lines) if behind_nat and _has_address(line)][:MOST_CANDIDATES]
    # Without the end of the candidates, ICE goes on waiting for the caller's checks.
    dropped = ("a=candidate", "a=end-of-candidates")
    kept = (line for at, line in enumerate(lines) if at in usable or not line.startswith(dropped))
    return "".join(f"{line}\r\n" for line in kept if line)


def _has_address(line: str) -> bool:
    """Whether it is a candidate, and at another machine."""
    if not line.startswith("a=candidate:") or "%" in line:  # any text may follow an IPv6 address as its zone
        return False
    try:
        address = ipaddress.ip_address(line.removeprefix("a=candidate:").split()[4])
    except (IndexError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return not (address.is_loopback or address.is_link_local or address.is_multicast or address.is_unspecified)
