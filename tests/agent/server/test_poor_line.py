"""Real speech, Silero and Whisper, over real sockets, with 150 ms of delay, 30 ms of jitter and an echo."""

import anyio
import numpy as np
import pytest
import soxr

from firstword.agent import Agent, load_settings
from firstword.agent.session import AgentSpeech, AgentWords
from tests.agent.server import dialling
from tests.agent.server.running import running
from tests.agent.transports.carriers import PACKET, RATE
from tests.fakes import scripted
from tests.speaking import spoken

pytestmark = pytest.mark.peers

GREETING = "Good evening, and thank you for calling the museum. How can I help you?"
REPLY = "The museum opens at nine in the morning and closes at six, and tickets are cheaper if you buy them online."


@pytest.fixture(scope="module")
def url():
    async def on_session(session):
        url.sessions.append(session)
        session.data["events"] = events = []
        async for event in session.events():
            events.append(event)

    agent = Agent(scripted(REPLY), greeting=GREETING, on_session=on_session)
    settings = load_settings(public_url=dialling.PUBLIC_URL, audiosocket=0, max_sessions=4, end_of_turn_ms=500)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWILIO_AUTH_TOKEN", dialling.AUTH_TOKEN)
        with running(settings, agent=agent) as url:
            url.sessions = []
            yield url


async def converse(url, way, echo_db, seed=0):
    """The caller hears the greeting out, asks, and cuts into the answer. Gives the session, and the answer's sound."""
    question, stop = (soxr.resample(spoken(text), 16_000, RATE) for text in ("When do you open?", "What about Sunday?"))
    line = {"delay_s": 0.15, "jitter_s": 0.03, "echo_db": echo_db, "seed": seed}
    port, hiss, before = url.services[0].port, np.random.default_rng(seed), len(url.sessions)
    async with dialling.twilio_call(url, **line) if way == "twilio" else dialling.asterisk_call(port, **line) as peer:
        at = anyio.current_time()

        async def say(samples):
            nonlocal at
            for packet in np.pad(samples, (0, -len(samples) % PACKET)).reshape(-1, PACKET):
                await anyio.sleep_until(at := at + PACKET / RATE)
                peer.send_narrow(packet + hiss.normal(0, 5e-4, PACKET).astype(np.float32))

        async def listen_until(condition):
            with anyio.fail_after(30):
                while not condition():
                    await say(np.zeros(PACKET, np.float32))

        await listen_until(lambda: url.sessions[before:] and url.sessions[-1].history)
        await say(np.concatenate([np.zeros(RATE // 2, np.float32), question]))
        asked_at, sounded_s = at, peer.speaker.sounded_s
        await listen_until(lambda: peer.speaker.sounded_s > sounded_s + 1.8 + seed % 5 / 10)
        await say(stop)
        played = peer.played(asked_at, round((at - asked_at) * RATE))
        await listen_until(lambda: len(url.sessions[-1].history) > 3)
        await peer.hang_up()
    return url.sessions[-1], played


@pytest.mark.parametrize("way", ["twilio", "audiosocket"])
def test_the_agent_does_not_interrupt_itself_and_knows_what_was_heard(url, way):
    session, played = anyio.run(converse, url, way, -10)
    greeting, question, answer, stop = (message["content"] for message in session.history[:4])
    assert (greeting, question) == (GREETING, "When do you open?")
    assert "about sunday" in stop.lower()
    events = session.data["events"]
    states = [event.state for event in events if isinstance(event, AgentSpeech)]
    assert states[:6] == ["started", "ended", "started", "paused", "interrupted", "ended"]
    response = [event.response for event in events if isinstance(event, AgentSpeech)][2]
    placed = [event for event in events if isinstance(event, AgentWords) and event.response is response]
    words = [word for event in placed for word in event.words]
    loud = np.flatnonzero(np.abs(played) > 0.02)
    played_to = words[0].start + (loud[-1] - loud[0]) / RATE
    assert abs(len(answer.split()) - sum((word.start + word.end) / 2 < played_to for word in words)) <= 1
    assert 4 < len(answer.split()) < 16
