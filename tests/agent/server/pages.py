"""Fixtures and steps for the tests that use a real browser."""

import re
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from firstword.agent.hearing import silero
from firstword.agent.settings import load_settings
from firstword.agent.testing.backends import ToneSpeech, loudness
from tests.agent.hearing.fakes import transcriber
from tests.agent.server.browser import chromium
from tests.agent.server.running import running
from tests.fakes import ToneVoice, scripted
from tests.speaking import RATE, silence, spoken

QUESTION = "What is the capital of Portugal?"
INSECURE_HOST = "demo.test"  # the browser is told that it is this machine
MOUTH = """() => {
  const context = new AudioContext(), microphone = context.createMediaStreamDestination();
  const silence = new ConstantSourceNode(context, { offset: 0 });
  silence.connect(microphone);
  silence.start();
  navigator.mediaDevices.getUserMedia = async () => microphone.stream;
  window.say = (samples) => new Promise((onended) => {
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: 16000 });
    buffer.copyToChannel(new Float32Array(samples), 0);
    const source = Object.assign(new AudioBufferSourceNode(context, { buffer }), { onended });
    source.connect(microphone);
    source.start();
  });
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Each time that its microphone opens, it hears QUESTION once."""
    recording = tmp_path_factory.mktemp("page") / "microphone.wav"
    soundfile.write(recording, np.concatenate([silence(0.2), spoken(QUESTION), silence(1)]), RATE)
    microphone = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={recording}%noloop"]
    with chromium(*microphone, f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1") as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it throws, breaks its policy, or asks another origin for anything."""
    faults = []

    def visit(url, query="", *, also=None, **options):
        page = pages.enter_context(browser.new_context(**options)).new_page()
        origin = re.compile("|".join(f"(http|ws){re.escape(one.removeprefix('http'))}/" for one in (url, also or url)))
        for event in ("request", "websocket"):
            page.on(event, lambda request: origin.match(request.url) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: re.search("Content.Security|Trusted", line.text) and faults.append(line.text))
        page.goto(f"{url}/{query}")
        return page

    with ExitStack() as pages:
        yield visit
    assert not faults


@contextmanager
def server(llm=None, *, settings=None, **options):
    """Its `turns` are those that have ended."""
    options = {"voice": ToneVoice(), "transcriber": transcriber()} | options
    with running(load_settings(**settings or {}), llm=llm or scripted("Hello.", first_s=0), **options) as url:
        url.turns = []
        url.engine.on_turn = url.turns.append
        yield url


class Mouth(ToneSpeech):
    """A page's microphone, which says any words as tones, and the transcriber that reads them back."""

    def start_transcription(self):
        return self

    draft = final = ToneSpeech.__call__

    def attach(self, page):
        self._page = page
        page.evaluate(MOUTH)

    def says(self, text, *, wait=True):
        self._page.evaluate(
            "([samples, wait]) => (wait ? say(samples) : void say(samples))", [self.audio(text).tolist(), wait]
        )


@pytest.fixture
def mouth(monkeypatch):
    monkeypatch.setattr(silero, "speech_probability", lambda: loudness)
    return Mouth()


def in_state(page, label):
    expect(page.locator("#state")).to_have_text(label)


def ask(page, text):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_role("textbox", name="Message").fill(text)
    page.keyboard.press("Enter")


def answered(page, text):
    reply = page.locator(".agent").last
    expect(reply).to_contain_text("first word after")
    expect(reply.locator(".heard")).to_have_text(text)
