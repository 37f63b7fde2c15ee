"""Poor lines and bad frames, on the virtual clock."""

import base64
import json
from functools import partial

import anyio
import numpy as np
import pytest

from examples import booking
from examples.test_booking import BOOK, bookings
from firstword.agent import Agent
from firstword.agent.session import KeyPressed
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock
from firstword.agent.testing.backends import WORD_S
from firstword.agent.transports import limits
from firstword.agent.transports.caller_audio import CallerAudio
from firstword.pipeline.audio.onset import first_loud
from tests.agent.transports import carriers
from tests.agent.transports.lines import LINES
from tests.fakes import tone

LONG = " ".join(f"This is part {letter} of it." for letter in "abc")
POOR = {"delay_s": 0.15, "jitter_s": 0.03}
PHONES = pytest.mark.parametrize("line", [carriers.twilio, carriers.audiosocket])


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.peers] * (name != "twilio")) for name in LINES])
@virtual_clock
async def test_the_booking_example_takes_a_call_on_every_line(name, tmp_path, monkeypatch):
    monkeypatch.setenv("BOOKINGS", str(tmp_path / "bookings.db"))
    llm = ScriptedLLM(BOOK, "It is yours.", calls("goodbye"), "Goodbye.")
    async with Caller(booking.host, llm, line=LINES[name]) as caller:
        for words in ("Friday for Ada", "yes please", "bye"):
            await caller.says(words)
        caller.assert_hung_up()
    assert bookings() == [("2027-01-08", "19:00", "Ada", 2)]
    assert (caller.heard[0], caller.heard[-1]) == ("Luigi's, good evening.", "Goodbye.")


@pytest.mark.parametrize("seed", range(2))
@virtual_clock
async def test_marks_make_the_reported_wait_the_callers_own(seed):
    line = partial(carriers.twilio, **POOR, seed=seed)
    async with Caller(Agent(), ScriptedLLM("It is noon."), line=line, end_of_turn_ms=400) as caller:
        await anyio.sleep(0.01)
        send, spoken_until = caller.line.send, []

        async def timed(samples):
            spoken_until.extend([anyio.current_time()] * bool(samples.any()))
            await send(samples)

        caller.line.send = timed
        await caller.says("the time")
        await caller.listens()
    at, samples = caller.line.sounds[0]
    [turn] = caller.turns
    assert turn.ttfaw_ms == pytest.approx((at + first_loud(samples, 40, 0.01) / 8000 - spoken_until[-1]) * 1000, abs=20)
    assert (turn.estimated, turn.stall_ms) == (False, 0)
    assert 300 <= turn.waits["network"] <= 360


@PHONES
@virtual_clock
async def test_on_a_poor_line_an_echo_is_no_interruption_and_a_murmur_loses_nothing(line):
    async with Caller(
        Agent(greeting=LONG), ScriptedLLM(), line=partial(line, **POOR, echo_db=-8), wait=False
    ) as caller:
        await caller.interrupts("mm-hm")
        await caller.listens()
    states = [event.state for event in caller.events if hasattr(event, "state")]
    assert (caller.heard, states) == ([LONG], ["started", "paused", "resumed", "ended"])
    assert caller.line.speaker.sounded_s == pytest.approx(18 * WORD_S, abs=0.1)


@PHONES
@pytest.mark.parametrize("leaves", [False, True])
@virtual_clock
async def test_on_a_poor_line_history_holds_what_was_heard(line, leaves):
    line = partial(line, **POOR, echo_db=-12)
    async with Caller(Agent(greeting=LONG), ScriptedLLM(""), line=line, wait=False) as caller:
        await anyio.sleep(2)
        await (caller.hangs_up() if leaves else caller.says("stop"))
    heard = caller.session.history[0]["content"].split()
    assert len(heard) == pytest.approx(caller.line.speaker.sounded_s / WORD_S, abs=1.2 if leaves else 0.6)
    assert len(heard) < 10


@virtual_clock
async def test_a_carrier_that_falls_behind_is_not_taken_to_have_played():
    async with Caller(Agent(), ScriptedLLM(), line=carriers.twilio) as caller:
        caller.line._free_at = anyio.current_time() + 1  # as if a second of other audio were ahead
        caller.session.say(LONG)
        await anyio.sleep(2.25)
        assert caller.session.sink.position().played == pytest.approx(1.25, abs=0.1)


@virtual_clock
async def test_a_carrier_that_returns_no_marks_gets_estimates():
    async with Caller(Agent(), ScriptedLLM("It is noon."), line=carriers.twilio, wait=False) as caller:
        caller.line.tell = lambda event, tell=caller.line.tell, **fields: event == "mark" or tell(event, **fields)
        await caller.types("The time?")
    assert (caller.heard, caller.turns[0].estimated) == (["It is noon."], True)


def media(**fields):
    return json.dumps({"event": "media", "media": fields})


NONSENSE = {
    carriers.twilio: [
        *("", "{", "[]", "null", "[" * 60_000, '{"event": []}', '{"event": "media"}', '{"event": "start"}', b"\xff"),
        *(media(payload=5), media(payload="é"), media(payload="AAA"), media(payload="", chunk=None)),
        *(media(payload="AAAA", chunk="9" * 400), media(payload="AAAA", chunk=1e999), media(payload="", chunk=-1)),
        media(payload=base64.b64encode(bytes(100_000)).decode()),
        *(json.dumps({"event": "mark", "mark": {"name": name}}) for name in ([], "99999", None)),
        *(json.dumps({"event": "dtmf", "dtmf": {"digit": key}}) for key in ([], "", "12", "\x1b")),
    ],
    carriers.audiosocket: [
        *(b"\x10\x00\x00", b"\x10\x00\x01a", b"\x03\x00\x00", b"\x03\x00\x01\xff", b"\x77\x00\x02hi", b"\x01\x00\x01a"),
        *(b"\x18\x00\x02\x00\x00", b"\x12\x02\x80" + bytes(640), b"\x10", b"\x00\x02\x00", b"\x00"),
    ],
}


@PHONES
@virtual_clock
async def test_a_call_goes_on_after_frames_that_make_no_sense(line, caplog):
    async with Caller(Agent(), ScriptedLLM("Yes?"), line=line) as caller:
        for message in NONSENSE[line]:
            caller.line.put(message)
        caller.line.press("#")
        await caller.says("hello there")
    assert [turn.prompt for turn in caller.turns] == ["hello there"]
    assert [event for event in caller.events if isinstance(event, KeyPressed)] == [KeyPressed("#")]
    assert len(caplog.records) <= 1


@pytest.mark.parametrize(
    ("line", "last_words", "seconds"),
    [
        (carriers.audiosocket, b"\x10\x01\x40cut off", limits.CALL_START_S),
        (carriers.audiosocket, b"\x10\x01", limits.CALL_START_S),
        (carriers.audiosocket, b"\xff\x00\x01\x04", 0),
        (carriers.twilio, "{}", limits.IDLE_S),
    ],
)
@virtual_clock
async def test_a_line_that_fails_or_goes_dead_is_hung_up(line, last_words, seconds):
    async def nothing(samples):
        await anyio.sleep_forever()

    async with Caller(Agent(), ScriptedLLM(), line=line) as caller:
        caller.line.send = nothing
        await anyio.sleep(0.05)
        caller.line.put(last_words)
        await anyio.sleep(seconds + 0.1)
        assert (caller.hung_up, caller.line.closed) == (True, True)


class Listening:
    def __init__(self):
        self.frames = []

    async def hear(self, frame):
        self.frames.append(frame)


async def passed_on(numbers):
    audio, session = CallerAudio(), Listening()
    for number in numbers:
        await audio.pass_on(session, np.full(160, number % 100 / 100, np.float32), 8000, number)
    return np.rint(np.concatenate([frame.samples for frame in session.frames])[160::320] * 100).tolist()


@pytest.mark.parametrize(
    ("arrive", "heard"),
    [
        ([1, 3, 2, 5, 4, 6], [1, 2, 3, 4, 5, 6]),
        ([1, 2, 2, 1, 3], [1, 2, 3]),
        ([1, 4, 5, 6, 7, 2, 8], [1, 0, 0, 4, 5, 6, 7, 8]),
        ([1, 2, 10**9 + 3, 10**9 + 4, 5, 6], [1, 2, 3, 4, 5, 6]),
        ([7] * 15, [7] * 4),
    ],
)
@virtual_clock
async def test_packets_are_put_in_order_and_lost_ones_become_silence(arrive, heard):
    assert await passed_on(arrive) == heard


@virtual_clock
async def test_audio_comes_through_whole_and_a_flood_is_slowed():
    audio, session = CallerAudio(), Listening()
    for _ in range(40):
        await audio.pass_on(session, tone(1, hertz=3000), 8000)
    assert anyio.current_time() == pytest.approx(15)
    wide = np.concatenate([frame.samples for frame in session.frames])
    assert np.abs(wide[132:16_032] - tone(1, 16_000, 3000)[100:]).max() < 1e-3


@pytest.mark.parametrize(("held_up", "pause_s"), [(True, 0), (True, 0.015), (True, 0.04), (False, 0)])
@virtual_clock
async def test_packets_that_were_held_up_keep_their_times_and_those_after_a_gap_get_new_ones(held_up, pause_s):
    audio, session, spoken_at = CallerAudio(), Listening(), []
    for number in range(60):
        spoken_at.append(number * 0.02 + 0.5 * (number >= 20 and not held_up))
        await anyio.sleep_until(max(spoken_at[-1] + 0.02, 0.9 * (number >= 20) + pause_s * (number >= 25)))
        await audio.pass_on(session, tone(0.02), 8000)
    assert [frame.at for frame in session.frames] == pytest.approx(spoken_at, abs=0.003)
