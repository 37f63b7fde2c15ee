"""`serve`."""

import asyncio
import gc
import signal
import sys
import threading
from typing import Annotated, Any

import anyio
from typer import Option

from firstword.agent.cli.flags import Flags, with_flags
from firstword.agent.cli.signals import Signals, exit_at_once
from firstword.agent.cli.talk import PATIENCE_HELP, TRANSCRIBER_HELP
from firstword.agent.cli.terminal import complain, show_json
from firstword.agent.loading import agent_with
from firstword.agent.settings import load_settings
from firstword.agent.transports.limits import EXIT_S
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import Turn


@with_flags
def serve(
    flags: Flags,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs FIRSTWORD_TOKEN.")
    ] = None,
    port: Annotated[int | None, Option(metavar="NUMBER", help="8000 unless given; 0 takes any free port.")] = None,
    region: Annotated[str | None, Option(metavar="NAME", help="This server's name in latency figures.")] = None,
    max_sessions: Annotated[
        int | None, Option(metavar="COUNT", help="Refuse more than this. By default it follows the voice's speed.")
    ] = None,
    public_url: Annotated[
        str | None, Option(metavar="URL", help="Take Twilio's calls at this https address. Needs TWILIO_AUTH_TOKEN.")
    ] = None,
    audiosocket: Annotated[int | None, Option(metavar="PORT", help="Take Asterisk's calls on this port.")] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="ADDRESS", help="An address or network that may use the ports without a token. Repeat it."),
    ] = None,
    wyoming: Annotated[
        int | None, Option(metavar="PORT", help="Also offer speech and transcription to Home Assistant.")
    ] = None,
    voices: Annotated[
        list[str] | None, Option(metavar="[NAME=]SPEC", help="Another voice that clients may choose. Repeat it.")
    ] = None,
    transcriber: Annotated[str | None, Option(metavar="SPEC", help=TRANSCRIBER_HELP)] = None,
    patience: Annotated[float | None, Option(metavar="0-1", help=PATIENCE_HELP)] = None,
) -> None:
    """Serve the agent: a demo page, the OpenAI Realtime protocol, speech over HTTP, and telephone calls."""
    from firstword.agent.server.access import token_from_environment
    from firstword.agent.server.app import create_app
    from firstword.agent.server.listening import listen, serving, url_of
    from firstword.agent.transports.twilio import VOICE_PATH, checked_public_url
    from firstword.pipeline.net import is_loopback

    if flags.out or flags.speaker:
        raise FirstwordError(f"a server plays to its clients; leave out {'--out' if flags.out else '--speaker'}")
    own: dict[str, Any] = {"host": host, "port": port, "region": region, "max_sessions": max_sessions}
    own |= {"allowed_addresses": allow or None, "public_url": public_url, "audiosocket": audiosocket}
    own |= {"wyoming": wyoming, "voices": voices or None}
    given: dict[str, Any] = flags.settings() | own | {"transcriber": transcriber, "patience": patience}
    agent = agent_with(**given) if flags.agent else None
    settings = agent.settings if agent else load_settings(**given)
    if not is_loopback(settings.host) and not token_from_environment():
        raise FirstwordError(f"other machines could reach {settings.host!r}; set FIRSTWORD_TOKEN to a long secret")
    app = create_app(agent=agent) if agent else create_app(settings)
    engine = app.state.engine
    listener = listen(settings.host, settings.port)
    signals = Signals()

    def report(turn: Turn) -> None:
        if flags.json:
            show_json(turn.summary())
        if turn.error:
            complain(turn.error)

    async def run() -> None:
        async with serving(app, listener):
            print(f"Serving on {url_of(listener)}", flush=True)
            if settings.public_url:
                print(f"Twilio's voice webhook is {checked_public_url(settings.public_url)}{VOICE_PATH}", flush=True)
            for service in app.state.services:
                print(f"{service.name} on {service.url}", flush=True)
            await engine.loaded()
            gc.freeze()  # a full collection over all that is loaded would hold up every session
            print(f"Ready for {engine.max_sessions} sessions at once.", file=sys.stderr, flush=True)
            with anyio.CancelScope() as waiting:
                _once_on_sigterm(waiting)
                await anyio.sleep_forever()
            await engine.drain()

    engine.on_turn = report
    signals.run(run)
    signals.exit_if_received()


def _once_on_sigterm(scope: anyio.CancelScope) -> None:
    """A second one, like Ctrl-C, ends the command without draining. So does a drain that a plug-in holds up."""
    loop = asyncio.get_running_loop()

    def handle(*_: object) -> None:
        signal.signal(signal.SIGTERM, usual)
        overdue = threading.Timer(EXIT_S, exit_at_once, [128 + signal.SIGTERM])
        overdue.daemon = True
        overdue.start()
        loop.call_soon_threadsafe(scope.cancel)

    usual = signal.signal(signal.SIGTERM, handle)
