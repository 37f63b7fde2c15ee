"""`firstword probe`."""

from contextlib import nullcontext
from typing import Annotated, Any

from typer import Argument, Exit, Option

from firstword.agent.cli.signals import Signals
from firstword.agent.cli.terminal import complain, only_json, plain, show_json

ROWS = {
    "connect_ms": "connecting",
    "first_byte_ms": "first byte",
    "first_audible_ms": "first audible",
    "stall_ms": "stall",
}


def probe(
    urls: Annotated[list[str], Argument(metavar="URL...", help="Servers, such as http://127.0.0.1:8000.")],
    requests: Annotated[int, Option(metavar="N", min=1, help="How many to make of each server.")] = 5,
    json: Annotated[bool, Option("--json", help="Print one line of JSON for each server.")] = False,
) -> None:
    """Time servers from outside: connecting, first byte, first audible sample. FIRSTWORD_TOKEN is the key."""
    from firstword.agent.server import probing
    from firstword.agent.server.access import token_from_environment

    targets = [probing.speech_url(url) for url in urls]
    token = token_from_environment()
    failed = False

    async def run() -> None:
        nonlocal failed
        for url in targets:
            result = await probing.probe(url, requests, token)
            (show_json if json else _show)(result)
            if result["error"]:
                failed = True
                complain(f"{result['url']}: {result['error']}")

    signals = Signals()
    with only_json() if json else nullcontext():
        signals.run(run)
    signals.exit_if_received()
    raise Exit(1 if failed else 0)


def _show(result: dict[str, Any]) -> None:
    if result["requests"]:
        print(f"{plain(result['url'])}, {result['requests']} request(s)")
        print(f"  {'ms':<14}" + "".join(f"{name:>9}" for name in result["connect_ms"]))
        for key, label in ROWS.items():
            print(f"  {label:<14}" + "".join(f"{ms:9.1f}" for ms in result[key].values()), flush=True)
