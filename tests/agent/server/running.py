"""A real server on a loopback port, on a thread of its own.

with running(llm=scripted("Hello."), voice=ToneVoice(), transcriber=transcriber()) as url:
    ...
"""

from contextlib import asynccontextmanager, contextmanager

from anyio.from_thread import start_blocking_portal

from firstword.agent.server import create_app
from firstword.agent.server.listening import listen, serving, url_of


class URL(str):
    """The base URL. It also has the server's `engine`, and a `portal` that calls into its event loop."""


@contextmanager
def running(settings=None, *, wait=True, **keywords):
    """With `wait`, the models are warm. Any backend that is not given is loaded from the settings, Whisper too."""
    app, listener = create_app(settings, **keywords), listen("127.0.0.1", 0)
    url = URL(url_of(listener))
    url.engine, url.services = app.state.engine, app.state.services

    @asynccontextmanager
    async def served():
        async with serving(app, listener):
            if wait:
                await url.engine.loaded()
            yield

    with start_blocking_portal() as url.portal, url.portal.wrap_async_context_manager(served()):
        yield url
