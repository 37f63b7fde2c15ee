"""The demo page with an agent of the user's own, over both transports, and with things going wrong."""

import sys
import time
from contextlib import nullcontext
from threading import Event

import anyio
import pytest
from playwright.sync_api import expect

from firstword.agent import Agent, Session, tool
from firstword.agent.testing import ScriptedLLM, calls
from firstword.agent.transports import limits
from tests.agent.server import pages
from tests.agent.server.browser import webrtc_on_loopback
from tests.agent.server.pages import answered, ask, in_state, server
from tests.fakes import scripted
from tests.system import until

pytestmark = pytest.mark.peers
browser, visit, mouth = pages.browser, pages.visit, pages.mouth

LONG = " ".join(f"Word{number}" for number in range(14)) + "."  # 8 s, all of which is sent at once


@pytest.fixture(params=["", "?transport=webrtc"], ids=["websocket", "webrtc"])
def way(request):
    with webrtc_on_loopback() if request.param else nullcontext():
        yield request.param


@tool(say="One moment.", after_s=0.1)
async def look_up() -> str:
    await anyio.sleep(1.5)
    return "Found."


async def complain(session: Session) -> None:
    session.hand_over(manager)


async def goodbye(session: Session) -> None:
    session.hang_up()


manager = Agent(name="<b>manager</b>", tools=[goodbye])
host = Agent(greeting="Good evening.", tools=[look_up, complain])


def lines(page):
    return [" ".join(text.split()) for text in page.locator("#captions p :is(.words, .heard), .note").all_inner_texts()]


def talk(page, mouth):
    in_state(page, "Ready")
    mouth.attach(page)
    page.get_by_role("button", name="Talk").click()
    in_state(page, "Listening")


def test_a_whole_call_from_the_greeting_to_the_hang_up(visit, way):
    steps = calls("look_up"), "At nine.", calls("complain"), calls("goodbye"), "Bye."
    with server(llm := ScriptedLLM(*steps, first_token_s=0), agent=host) as url:
        page = visit(url, way)
        until(lambda: url.engine.sessions)
        time.sleep(1)  # nothing may be said to a page that cannot play it
        expect(page.get_by_role("button", name="Start")).to_be_visible()
        assert lines(page) == url.turns == []
        page.get_by_role("button", name="Start").click()
        until(lambda: url.turns)
        assert url.turns[0].heard == "Good evening."
        expect(page.locator("#ttfaw")).to_have_text("–")  # a greeting answers nothing

        ask(page, "When?")
        expect(page.locator(".note.tool")).to_have_text("Using a tool…")
        answered(page, "At nine.")
        assert url.turns[1].ttfaw_ms > 1500 and url.turns[1].estimated == bool(way)
        assert float(page.inner_text("#ttfaw").split()[0].replace(",", "")) == pytest.approx(
            url.turns[1].ttfaw_ms, abs=1
        )

        ask(page, "The manager.")
        in_state(page, "Call ended")
        assert [line for line in lines(page) if line != "Used a tool"] == [
            *("Good evening.", "When?", "One moment.", "At nine.", "The manager."),
            *("Handed over to <b>manager</b>", "Bye.", "The agent has hung up."),
        ]
        page.keyboard.press("a")
        page.wait_for_timeout(1000)
        assert (url.engine.sessions, len(url.turns), len(llm.requests)) == (0, 3, 5)
        page.get_by_role("button", name="Call again").click()
        expect(page.locator(".heard").last).to_have_text("Good evening.")


def test_words_show_as_they_come_and_a_turn_is_taken_back(visit, way, mouth):
    async def llm(messages):
        llm.asked = [message["content"] for message in messages[1:]]
        yield "Fine." if "now" in messages[-1]["content"] else LONG

    with server(llm, transcriber=mouth, settings={"end_of_turn_ms": 300}) as url:
        talk(page := visit(url, way), mouth)
        mouth.says("I would like to book", wait=False)
        expect(page.locator(".user.draft")).to_contain_text("I")
        page.wait_for_function("() => document.querySelector('.heard')?.textContent")
        mouth.says("a table now")
        answered(page, "Fine.")
        assert llm.asked == ["I would like to book a table now"]
        expect(page.locator(".user:not(.taken-back) .words")).to_have_text(llm.asked)
        expect(page.locator(".user.taken-back")).to_contain_text("I would like to book")
        expect(page.locator(".agent.taken-back")).to_contain_text("taken back")
        expect(page.locator(".draft, .note")).to_have_count(0)


def test_only_the_played_words_of_a_reply_that_has_all_arrived_show_as_heard(visit, way, mouth):
    with server(llm := scripted(LONG, first_s=0, token_s=0), transcriber=mouth) as url:
        talk(page := visit(url, way), mouth)
        interruptions = [lambda: ask(page, "No."), lambda: mouth.says("stop"), lambda: page.keyboard.press("Escape")]
        ask(page, "Go.")
        for number, interrupt in enumerate(interruptions):
            expect(page.locator(".heard").nth(number)).to_contain_text("Word0 Word1")
            interrupt()
        until(lambda: len(url.turns) == 3)
        heard = [turn.heard for turn in url.turns]
        assert all(text.startswith("Word0") and "Word9" not in text for text in heard)
        expect(page.locator(".interrupted .heard")).to_have_text(heard)
        assert "Word9" not in page.inner_text("#captions")
        assert [message["content"] for message in llm.requests[-1] if message["role"] == "assistant"] == heard[:2]


def test_the_log_follows_the_newest_turn_unless_the_user_has_scrolled_up(visit, mouth):
    with server(scripted(f"{LONG} " * 8, first_s=0, token_s=0), transcriber=mouth) as url:
        talk(page := visit(url, viewport={"width": 400, "height": 700}), mouth)
        ask(page, "Some long question. " * 30)
        expect(page.locator(".heard")).to_contain_text("Word0")
        mouth.says("stop")
        expect(page.locator(".heard").nth(1)).to_contain_text("Word0")
        expect(page.locator(".heard").nth(1)).to_be_in_viewport()
        page.wait_for_function("() => document.querySelectorAll('.heard')[1].textContent.includes('Word2')")
        page.wait_for_timeout(120)  # between two words, when nothing else changes
        url.portal.start_task_soon(time.sleep, 0.5)  # so the log shrinks, and grows only some frames later
        page.keyboard.press("Escape")
        expect(page.locator(".agent small").nth(1)).to_be_in_viewport(ratio=0.9)
        mouth.says("and another thing")
        expect(page.locator(".heard").nth(2)).to_contain_text("Word0")
        expect(page.locator(".heard").nth(2)).to_be_in_viewport()
        page.locator("#captions").evaluate("log => log.scrollTo(0, 0)")
        expect(page.locator(".heard").nth(2)).to_contain_text("Word2")
        assert page.locator("#captions").evaluate("log => log.scrollTop") == 0


def test_each_line_runs_in_the_direction_of_its_own_script(visit):
    async def parrot(messages):
        yield messages[-1]["content"]

    with server(parrot) as url:
        page = visit(url)
        for text, direction in {"مرحبا, OK?": "rtl", "12 שלום!": "rtl", "Hi שלום": "ltr"}.items():
            ask(page, text)
            expect(page.locator(".agent").last).to_contain_text(text)
            for line in (".user", ".agent"):
                expect(page.locator(line).last).to_have_css("direction", direction)


def test_a_frozen_server_is_noticed_within_seconds_and_the_session_outlasts_it(visit):
    with server() as url:
        in_state(page := visit(url), "Ready")
        url.portal.start_task_soon((thaw := Event()).wait, 30)  # on its event loop
        try:
            expect(page.locator("#state")).to_have_text("Not responding", timeout=10_000)
            expect(page.locator("#connection-notice")).to_contain_text("stopped answering")
            ask(page, "Hi.")
        finally:
            thaw.set()
        answered(page, "Hello.")
        assert lines(page) == ["Hi.", "Hello."]


def test_a_message_that_is_too_long_is_refused_and_nothing_else_changes(visit, way, monkeypatch):
    with server(llm := ScriptedLLM(LONG, LONG, "Fine.", first_token_s=0.3)) as url:
        ask(page := visit(url, way), "Go.")
        ask_for = (
            "text => { const box = document.getElementById('prompt'); box.value = text; box.form.requestSubmit() }"
        )
        in_state(page, "Speaking")
        page.evaluate(ask_for, "x" * (limits.ITEM_CHARACTERS + 1))
        expect(page.get_by_role("alert")).to_contain_text("200,000 characters")
        in_state(page, "Speaking")
        assert page.evaluate("document.getElementById('prompt').value.length") == limits.ITEM_CHARACTERS + 1

        monkeypatch.setattr(limits, "ITEM_CHARACTERS", 10)  # a refusal that the page cannot foresee
        ask(page, "This is too long.")
        expect(page.get_by_role("alert")).to_have_count(2)
        in_state(page, "Ready")
        llm._steps[:] = ["Fine."]
        page.evaluate(f"({ask_for})('Hi \\ud83d')")  # half an emoji
        answered(page, "Fine.")
        history = [message["content"] for message in llm.requests[-1][1:]]
        assert history == [text for text in ("Go.", url.turns[0].heard, "Hi \ufffd") if text]
        expect(page.locator(".user .words")).to_have_text(["Go.", "Hi \ufffd"])


def test_a_turn_that_fails_clears_the_time_of_the_one_before(visit):
    with server(ScriptedLLM("Hello.", OSError("no route"), first_token_s=0)) as url:
        page = visit(url)
        at_first = [page.inner_text(part) for part in ("#headline", "#ttfaw", "#stall", "#method")]
        ask(page, "One.")
        answered(page, "Hello.")
        expect(page.locator("#headline")).to_contain_text(" ms")
        ask(page, "Two.")
        expect(page.locator(".agent .bad")).to_contain_text("no route")
        assert [page.inner_text(part) for part in ("#headline", "#ttfaw", "#stall", "#method")] == at_first
        expect(page.locator("#waterfall")).to_be_hidden()


def test_without_the_extra_the_page_names_it_and_can_go_back_to_the_websocket(visit, monkeypatch):
    monkeypatch.setitem(sys.modules, "firstword.agent.transports.webrtc.peer", None)
    with server() as url:
        in_state(page := visit(url), "Ready")
        page.get_by_label("Connection").select_option("WebRTC")
        expect(page.locator("#connection-notice")).to_contain_text("firstword[webrtc]")
        page.get_by_label("Connection").select_option("WebSocket")
        ask(page, "Hi.")
        answered(page, "Hello.")
