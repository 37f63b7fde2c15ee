"""Pages of another origin, in real Chromium, over WebRTC: the one in docs/web.md, and OpenAI's SDK for browsers."""

import re
import shutil
import socket
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import pytest
import uvicorn
from playwright.sync_api import expect
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from examples import booking
from firstword.agent.testing import ScriptedLLM, calls
from tests.agent.server import pages, shop
from tests.agent.server.browser import webrtc_on_loopback
from tests.agent.server.pages import answered, ask, server
from tests.system import until
from tests.tts.packages import _download, _fetched

pytestmark = pytest.mark.peers
browser, visit, mouth = pages.browser, pages.visit, pages.mouth

MANUAL = (Path(__file__).parents[3] / "docs/web.md").read_text(encoding="utf-8")
LOUDNESS = """async () => {
  const context = new AudioContext(), meter = context.createAnalyser(), samples = new Float32Array(2048);
  context.createMediaStreamSource(voice.srcObject).connect(meter);
  do {
    await new Promise((next) => setTimeout(next, 20));
    meter.getFloatTimeDomainData(samples);
  } while (Math.max(...samples) < 0.2);
  return !voice.paused;
}"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


def sdk():
    def fetch(folder):
        with tempfile.TemporaryDirectory() as scratch:
            command = [shutil.which("npm") or "npm", "pack", "@openai/agents-realtime@0.20.0"]
            _download(command, "npm", "OpenAI's SDK for browsers", cwd=scratch)
            with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
                for name in archive.getnames():
                    if re.fullmatch(r"package/dist/bundle/[\w-]+\.mjs", name):
                        (folder / Path(name).name).write_bytes(archive.extractfile(name).read())

    return _fetched("openai-agents-realtime-0.20.0", fetch)


@pytest.fixture
def sites(tmp_path, monkeypatch, mouth):
    """Serves an agent, and beside it the manual's website."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FIRSTWORD_TOKEN", "sesame")

    @contextmanager
    def both(llm, agent):
        with socket.create_server(("127.0.0.1", 0)) as listener, webrtc_on_loopback():
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            settings = {"allowed_origins": origin, "speculate": False}
            with server(llm, agent=agent, transcriber=mouth, settings=settings) as url:
                Path("index.html").write_text(blocks("html")[0].replace("http://127.0.0.1:8000", url))
                exec(blocks("python")[1].replace("http://127.0.0.1:8000", url), website := {})
                url.website = website["app"]
                running = uvicorn.Server(uvicorn.Config(url.website, log_config=None))
                (thread := Thread(target=running.run, args=[[listener]])).start()
                try:
                    yield origin, url
                finally:
                    running.should_exit = True
                    thread.join()

    return both


def test_the_manuals_page_holds_a_spoken_call(visit, sites, mouth):
    exec(blocks("python")[0], written := {})
    with sites(llm := ScriptedLLM(calls("opening_hours"), "Nine to five."), written["agent"]) as (origin, url):
        mouth.attach(page := visit(origin, also=url))
        page.get_by_role("button", name="Call").click()
        expect(page.locator("#caption")).to_have_text("Hello, how can I help?")
        until(lambda: url.turns)
        mouth.says("when are you open")
        assert page.evaluate(LOUDNESS)
        expect(page.locator("#caption")).to_have_text("Nine to five.")
    assert [message["content"] for message in llm.requests[1][2:]] == ["when are you open", None, "From nine to five."]


def test_openais_sdk_calls_the_booking_example(visit, sites, mouth):
    book, story = calls("book", day="2027-01-08", time="19:00", name="Ada", guests=2), "It is yours. " * 9
    with sites(llm := ScriptedLLM(book, story, calls("goodbye"), "Bye."), booking.host) as (origin, url):
        url.website.routes.append(Mount("/sdk", StaticFiles(directory=sdk())))
        mouth.attach(page := visit(origin, also=url))
        program = blocks("js")[0].replace("@openai/agents-realtime", "/sdk/openai-realtime-agents.mjs")
        listen = 'window.errors = []; (window.session = session).on("error", (error) => errors.push(error));\n'
        program = program.replace("http://127.0.0.1:8000", url).replace("await session", listen + "await session")
        page.add_script_tag(type="module", content=program)
        until(lambda: url.turns or page.wait_for_timeout(20))
        page.evaluate("session.sendMessage('Friday at seven for Ada.')")
        until(lambda: len(url.turns) == 2)
        mouth.says("yes please")
        page.wait_for_function("() => JSON.stringify(session.history).includes('It is yours')")
        page.wait_for_timeout(1000)
        page.evaluate("session.interrupt()")
        until(lambda: len(url.turns) == 3)
        cut = url.turns[2].heard
        page.wait_for_function("cut => session.history.at(-1).content[0]?.transcript === cut", arg=cut)
        assert page.evaluate("errors.map(({ error }) => JSON.stringify(error))") == []
        mouth.says("that is all")
        page.wait_for_function("() => session.transport.status === 'disconnected'")
        assert url.turns[3].heard == "Bye." and url.turns[2].interrupted and len(cut) < len(story) / 2
        assert llm.requests[0][0]["content"] == booking.host.settings.system
    with booking.database() as db:
        assert db.execute("SELECT name FROM bookings").fetchall() == [("Ada",)]


def test_the_demo_page_runs_the_agent_that_the_other_clients_call(visit):
    with server(shop.llm, agent=shop.agent) as url:
        (page := visit(url)).keyboard.press("Shift+A")
        until(lambda: url.turns)
        ask(page, "When do you open?")
        answered(page, shop.ANSWER)
        expect(page.locator(".heard")).to_have_text([shop.GREETING, shop.ANSWER])
