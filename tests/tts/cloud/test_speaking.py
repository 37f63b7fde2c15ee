"""Every cloud voice against its vendor's strict stand-in, when all goes well."""

import logging

import anyio
import pytest

from firstword.agent import Agent
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.contracts import ChangesSpeed
from firstword.tts import choose_voice
from firstword.tts.cloud import cartesia, websocket
from firstword.tts.conformance import CHECKS, Collector, phrase, speak
from tests.agent.hearing.transcribers.servers import KEY
from tests.fakes import Recorder, scripted
from tests.tts.cloud.helpers import SENTENCE, kinds, says, until
from tests.tts.cloud.servers import RATE, WORD_S, pcm_of

pytestmark = pytest.mark.anyio


@kinds()
async def test_conformance(server):
    async with choose_voice(server.spec) as voice:
        for check in CHECKS:
            await check(voice)


@kinds()
async def test_a_warm_turn_opens_no_connection_and_times_its_parts(server, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "websockets.server")
    caplog.handler.setLevel(logging.DEBUG)
    reply, sink = "Well, it is late. Go home.", Recorder(real_time=False)
    async with Agent(scripted(reply, first_s=0, token_s=0), server.spec, sink=sink) as agent:
        connections = len(server.sockets)
        turn = await agent.reply("Hi")
    assert (turn.error, turn.heard, turn.cold, len(server.sockets)) == (None, reply, False, connections)
    assert " ".join(server.texts) == reply
    assert {"network", "tts"} <= set(turn.waits) and "connect" not in turn.waits
    spans = sorted((span for span in turn.spans if span.name == "tts"), key=lambda span: span.start_ms)
    assert len(spans) == 2 * len(server.texts)  # to the first byte, and from there to the last
    assert spans[0].end_ms <= spans[1].start_ms
    assert KEY not in caplog.text + repr(turn)


@kinds()
async def test_listeners_at_once_each_get_their_own_audio_from_odd_pieces(server):
    async def listen(number):
        assert await says(voice, f"Caller {number} is next.", f"Hold on {number}.")

    async with choose_voice(server.spec) as voice, anyio.create_task_group() as tasks:
        for number in range(5):
            tasks.start_soon(listen, number)


@kinds()
async def test_an_interruption_hangs_up_and_leaves_no_stale_audio_and_no_cold_turn(server):
    server.faults, speech = ["hold"], Collector(RATE)
    async with Agent(False, voice := choose_voice(server.spec), sink=Recorder(real_time=False)) as agent:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(speak, voice, [phrase(SENTENCE)], speech)
            await until(lambda: speech.duration)
            tasks.cancel_scope.cancel()
        server.go_on.set()
        assert not (await agent.say("Fine.")).cold
        assert await says(voice, "Something else.")
        await until(lambda: (len(server.sockets), len(server.open)) == (3, 2))
    assert [time.word.text for time in speech.words] == SENTENCE.split()
    assert speech.words[-1].start > speech.duration


@kinds("deepgram", "url")
async def test_the_next_phrase_is_asked_for_early_only_if_the_listener_would_run_dry(server):
    class Sated(Collector):
        deadline = float("inf")

    async with choose_voice(server.spec) as voice:
        for speech, asked in ((Sated(RATE), 1), (Collector(RATE), 2)):
            server.faults, server.requests = ["hold"], []
            server.go_on.clear()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(speak, voice, [phrase(SENTENCE), phrase("Next."), phrase("Last.")], speech)
                await until(lambda: speech.duration and len(server.requests) >= asked)  # noqa: B023
                await anyio.sleep(0.02)
                assert len(server.requests) == asked
                server.go_on.set()
            assert to_pcm(speech.audio) == pcm_of(f"{SENTENCE} Next. Last.")


@kinds("elevenlabs", "cartesia")
async def test_the_vendors_word_times_are_used_and_only_the_opening_silence_is_trimmed(server):
    class Watchful(Collector):
        async def play(self, samples):
            await super().play(samples)
            late.append(self.duration - (self.words[-1].end if self.words else 0))

    server.silence_s, late = 0.1, []
    async with choose_voice(server.spec) as voice:
        speech = await speak(voice, [phrase("I understand,", final=False), phrase("so go on.")], Watchful(RATE))
    assert [time.start for time in speech.words] == pytest.approx([0, 0.15, 0.4, 0.55, 0.7], abs=0.002)
    assert to_pcm(speech.audio) == pcm_of("I understand,") + bytes(4800) + pcm_of("so go on.")
    assert max(late) < WORD_S + 0.11  # a word is placed by the time that its audio ends


@kinds("cartesia")
@pytest.mark.parametrize(("lasts_s", "contexts"), [(60, 2), (0, 3)])
async def test_cartesia_keeps_a_sentence_in_one_context_until_that_expires(server, monkeypatch, lasts_s, contexts):
    server.context_lasts_s = lasts_s
    monkeypatch.setattr(cartesia, "CONTEXT_LASTS_S", lasts_s)
    async with choose_voice(server.spec) as voice:
        await speak(voice, [phrase("If so,", final=False), phrase("stay."), phrase("Good.")])
    assert len({request["context"] for request in server.requests}) == contexts


@kinds("deepgram")
@pytest.mark.parametrize("texts", [["Go."] * 45, [" ".join(["w" * 39] * 9)] * 15])
async def test_deepgram_stays_within_a_sockets_flushes_and_characters(server, texts):
    async with choose_voice(server.spec) as voice:
        assert await says(voice, *texts)


@kinds("elevenlabs")
async def test_an_idle_socket_is_kept_alive(server, monkeypatch):
    monkeypatch.setattr(websocket, "KEEP_ALIVE_S", 0.001)
    received, converse = [], server.converse
    server.converse = lambda connection, messages, send: converse(
        connection, (received.append(message) or message for message in messages), send
    )
    async with choose_voice(server.spec) as voice:
        await until(lambda: len(received) > 12)
        assert await says(voice, "Still here.")
    assert received[:12] == [{"text": ""}] * 12


@kinds("elevenlabs")
async def test_elevenlabs_may_spell_its_keys_the_other_way(server):
    server.context_key, server.final_key = "context_id", "is_final"
    async with choose_voice(server.spec) as voice:
        assert await says(voice, "One.", "Two.")
    assert len(server.sockets) == 2


@kinds("openai", "deepgram", "elevenlabs", "cartesia", "azure", "url")
async def test_the_speed_can_differ_from_one_reply_to_the_next(server):
    async with choose_voice(server.spec, speed=0.8) as voice:
        assert isinstance(voice, ChangesSpeed)
        for each in (voice, voice.at_speed(1.2), voice.at_speed(1), voice):
            assert await says(each, "Go.")
    assert [request["speed"] for request in server.requests] == pytest.approx([0.8, 1.2, 1, 0.8])


@pytest.mark.parametrize(
    ("kind", "ending", "language", "sent"),
    [
        ("openai", ":cedar?model=gpt-realtime-2.1", "en", {"voice": "cedar", "model": "gpt-realtime-2.1"}),
        ("deepgram", ":aura-2-nestor-es", "es", {"voice": "aura-2-nestor-es"}),
        ("elevenlabs", ":a/b?language=pt_BR", "pt-BR", {"voice": "a%2Fb", "language": "pt"}),
        ("cartesia", ":?language=de&model=sonic-3", "de", {"model": "sonic-3", "language": "de"}),
        ("hakim", "", "ar", {"voice": "omar", "model": "hakim-fast-v1"}),
        ("azure", ':de-AT-A"<b>:HD', "de-AT", {"voice": 'de-AT-A"<b>:HD', "language": "de-AT"}),
        ("url", "/audio/speech/?voice=a+b&v=2&model=m", "en", {"voice": "a+b", "model": "m", "query": "v=2"}),
    ],
)
async def test_the_spec_names_the_voice_the_model_and_the_language(server, ending, language, sent):
    async with choose_voice(server.spec + ending) as voice:
        assert await says(voice, "مرحبا بكم.")
    assert voice.language == language and sent.items() <= server.requests[0].items()


@kinds("azure")
async def test_text_stays_text_in_ssml(server):
    async with choose_voice(server.spec) as voice:
        await speak(voice, [phrase('R&D </voice><audio src="x"/> ]]> a\x00b\ud800c')])
    assert server.texts == ['R&D </voice><audio src="x"/> ]]> a b c']
