"""The demo page, in real Chromium, against a real server."""

import re
import urllib.error
import urllib.request
from contextlib import asynccontextmanager
from threading import Event

import anyio
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.agent.server import pages
from tests.agent.server.pages import INSECURE_HOST, answered, ask, in_state, server
from tests.fakes import ToneVoice, scripted, tokens_of
from tests.system import until

pytestmark = pytest.mark.peers

STORY = " ".join(f"Word{number}" for number in range(300)) + "."  # far longer than any test waits
MARKUP = '<img src="x" onerror="alert(1)"> <b>Bold</b> &amp; <script>alert(2)</script>'
browser, visit = pages.browser, pages.visit


async def storyteller(messages):
    storyteller.messages = messages
    for token in tokens_of(STORY if "story" in messages[-1]["content"] else "Lisbon."):
        yield token


def test_speech_interrupts_a_reply_and_is_answered(visit):
    with server(storyteller, transcriber=None) as url:
        page = visit(url, permissions=["microphone"])
        ask(page, "Tell a story.")
        expect(page.locator(".heard")).to_contain_text("Word0 Word1")
        page.get_by_role("button", name="Talk").click()
        expect(page.locator(".agent").last).to_contain_text("Lisbon.")
        answered(page, "Lisbon.")
        until(lambda: url.turns[-1].heard == "Lisbon.")
        story, answer = url.turns[0], url.turns[-1]

        assert story.interrupted
        assert "Word0" in story.heard and STORY.startswith(story.heard) and story.heard != STORY
        expect(page.locator(".interrupted .heard").first).to_have_text(story.heard)
        assert {"role": "assistant", "content": story.heard} in storyteller.messages

        assert "Portugal" in answer.prompt
        expect(page.locator(".user").last).to_contain_text(answer.prompt)
        assert not answer.estimated and {"endpoint", "network", "playback"} <= set(answer.waits)
        assert sum(answer.waits.values()) == pytest.approx(answer.ttfaw_ms, abs=1)
        expect(page.get_by_role("rowheader")).to_have_text([*answer.waits, "first word"])
        assert float(re.sub(r"[^\d.]", "", page.inner_text("#ttfaw"))) == pytest.approx(answer.ttfaw_ms, abs=1)


def test_typing_and_stop_interrupt_and_captions_follow_the_sound(visit):
    with server(storyteller) as url:
        page = visit(url)
        for count, prompt in enumerate(["A story.", "Another story."]):
            ask(page, prompt)
            expect(page.locator(".heard").nth(count)).to_contain_text("Word0 Word1")
            expect(page.locator(".unheard").nth(count)).to_contain_text("Word299.")
        page.get_by_role("button", name="Stop").click()
        in_state(page, "Ready")
        until(lambda: len(url.turns) == 2)
        assert all(turn.interrupted and turn.heard.startswith("Word0") for turn in url.turns)
        expect(page.locator(".interrupted .heard")).to_have_text([turn.heard for turn in url.turns])
        expect(page.locator(".note")).to_have_count(0)


def test_markup_stays_text_and_unknown_waits_are_shown(visit):
    voice = ToneVoice(**{"<u>mine</u>": 0.05})
    with server(scripted(MARKUP, first_s=0, token_s=0), voice=voice, settings={"region": "<s>eu</s>"}) as url:
        page = visit(url)
        ask(page, MARKUP)
        expect(page.get_by_role("rowheader", name="<u>mine</u>")).to_be_visible()
        expect(page.locator(".agent")).to_contain_text(MARKUP)
        expect(page.locator(".user")).to_contain_text(MARKUP)
        page.keyboard.press("Escape")
        expect(page.locator("#ticker")).to_contain_text("<s>eu</s> · realtime · 1 turn")
        expect(page.locator("main :is(img, script, u, s), #captions b")).to_have_count(0)


def test_a_browser_that_cannot_read_its_microphone_directly_uses_a_worklet(visit):
    async def thanked(samples):  # called only once Silero has found speech
        return "Thank you."

    with server(transcriber=thanked) as url:
        page = visit(url, permissions=["microphone"])
        page.evaluate("delete window.MediaStreamTrackProcessor")
        page.get_by_role("button", name="Talk").click()
        answered(page, "Hello.")
        expect(page.get_by_role("rowheader", name="endpoint")).to_be_visible()


def test_a_token_and_an_insecure_origin(visit):
    with server(token=(secret := "a/b+c= (d),%41")) as url:
        page = visit(url.replace("127.0.0.1", INSECURE_HOST))
        expect(page.locator("#audio-notice")).to_contain_text("not secure")
        for label, token in (("Token needed", "wrong"), ("Token refused", "ключ"), ("Token refused", secret)):
            in_state(page, label)
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        ask(page, "Hi.")
        answered(page, "Hello.")
        expect(page.get_by_role("button", name="Talk")).to_be_disabled()


class SlowToLoad(ToneVoice, anyio.AsyncContextManagerMixin):
    loaded = Event()

    @asynccontextmanager
    async def __asynccontextmanager__(self):
        await anyio.to_thread.run_sync(self.loaded.wait, 60, abandon_on_cancel=True)
        yield self


def test_warming_full_refused_microphone_and_reconnecting(visit):
    with server(voice=SlowToLoad(), settings={"max_sessions": 1}, wait=False) as url:
        first = visit(url)
        in_state(first, "Warming up")
        SlowToLoad.loaded.set()
        in_state(first, "Ready")
        first.get_by_role("button", name="Talk").click()
        expect(first.locator("#audio-notice")).to_contain_text("microphone was refused")
        second = visit(url)
        in_state(second, "Full")
        first.close()
        in_state(second, "Ready")
    in_state(second, "Reconnecting")
    expect(second.get_by_role("button", name="Send")).to_be_disabled()


PLAY = """async (steps) => {
  const { Playout } = await import("./page/playout.js");
  const playout = new Playout(), sound = [];
  for (const [step, count, level] of steps) {
    if (step === "write") playout.write(new Float32Array(count).fill(level), sound.length);
    else if (step !== "play") playout[step]();
    else {
      const block = new Float32Array(count);
      playout.mixInto(block, sound.length / 24000);
      sound.push(...block);
    }
  }
  return { sound, ...playout, done: playout.done };
}"""


def test_the_playout_finds_the_onset_counts_stalls_and_fades(visit):
    with server() as url:
        page = visit(url)
        opening = [["write", 240, 0.009], ["play", 600], ["write", 120, 0.009], ["write", 1200, 0.5]]
        stall = [["play", 1800], ["write", 2400, 0.5], ["play", 600]]
        pause = [["pause"], ["play", 1000], ["resume"], ["play", 400], ["clear"], ["resume"], ["play", 1000]]
        played = page.evaluate(PLAY, opening + stall + pause)
        whole = page.evaluate(PLAY, [["write", 480, 0.5], ["play", 960], ["end"], ["play", 480]])
    assert played["onset"] == {"time": pytest.approx(720 / 24000), "arrivedAt": 600, "silenceMs": 5}
    assert played["stalled"] == 480  # neither the gap before the first sound, nor the pause
    assert played["done"] and played["read"] == 1560 + 600 + 192 + 400 + 192
    assert np.abs(np.diff(played["sound"][721:])).max() < 0.003 and played["sound"][-1] == 0
    assert whole["done"] and whole["stalled"] == 0


def test_only_the_pages_own_files_are_served_under_a_strict_policy():
    with server() as url:
        with urllib.request.urlopen(url) as response:
            policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and not re.search(r"unsafe|\*|:", policy)
        for path in ("missing.js", "..%2Fpage.py"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.urlopen(f"{url}/page/{path}")
