import socket

import anyio
import numpy as np
import pytest

from firstword.agent.hearing.transcribers import choose_transcriber, deepgram_stream, uploading
from firstword.agent.hearing.transcribers.conformance import CHECKS, Utterance
from firstword.agent.hearing.transcribers.contract import own_stream
from firstword.pipeline.errors import FirstwordError
from tests.agent.hearing.transcribers.conftest import SERVICES
from tests.agent.hearing.transcribers.servers import KEY, said
from tests.llm_server import dead_url

pytestmark = pytest.mark.anyio

every_service = pytest.mark.parametrize("service", ["openai", "azure", "deepgram"])
uploaders = pytest.mark.parametrize("service", ["openai", "azure"])
deepgram = pytest.mark.parametrize("service", ["deepgram"])

DOOR, WINDOW = "open the door", "close the window"


async def until(condition):
    with anyio.fail_after(10):
        while not condition():  # noqa: ASYNC110  (the server is on another thread)
            await anyio.sleep(0.005)


async def failure(transcriber):
    with pytest.raises(FirstwordError) as caught:
        await transcriber(said(DOOR))
    message = str(caught.value)
    assert "\n" not in message and "; " in message and KEY not in message
    return message


def be_impatient(patch):
    for module in (uploading, deepgram_stream):
        patch.setattr(module, "PATIENCE_S", 0.2)
        patch.setattr(module, "PATIENCE_A_SECOND", 0)
    patch.setattr(deepgram_stream, "FINALIZE_S", 0.1)


@pytest.mark.parametrize("service", SERVICES)
async def test_conforms(service, server):
    async with choose_transcriber(service) as transcriber:
        for check in CHECKS:
            await check(transcriber, Utterance(said(DOOR), DOOR), Utterance(said(WINDOW), WINDOW))


@pytest.mark.parametrize(
    ("service", "spec", "language", "expected"),
    [
        ("openai", "openai", "de-AT", {"model": "gpt-transcribe", "languages[]": "de"}),
        ("openai", "openai:whisper-1", "en", {"model": "whisper-1", "language": "en"}),
        ("groq", "groq", "en", {"path": "/openai/v1/audio/transcriptions", "model": "whisper-large-v3-turbo"}),
        ("azure", "azure", "de", {"language": "de-DE"}),
        ("azure", "azure", "en_GB", {"language": "en-GB"}),
        ("deepgram", "deepgram:nova-2", "de", {"model": "nova-2", "language": "de"}),
    ],
)
async def test_model_and_language_reach_the_service(server, spec, language, expected):
    async with choose_transcriber(spec, language=language) as transcriber:
        assert await transcriber(said(DOOR)) == DOOR
    assert expected.items() <= server.requests[0].items()


@pytest.mark.parametrize("service", ["openai"])
async def test_a_base_url_gets_only_its_own_key(server, monkeypatch):
    server.key = None
    async with choose_transcriber(f"{server.root}/v1/audio/transcriptions") as transcriber:
        assert await transcriber(said(DOOR)) == DOOR
    monkeypatch.setenv("FIRSTWORD_TRANSCRIBER_API_KEY", "its-own")
    async with choose_transcriber(f"{server.root}/v1#org/model") as transcriber:
        assert await transcriber(said(DOOR)) == DOOR
    sent = [(request["model"], request["authorization"]) for request in server.requests]
    assert sent == [("whisper-1", "Bearer none"), ("org/model", "Bearer its-own")]


@every_service
async def test_a_refused_key_names_its_variable(service, server):
    server.key = "another"
    async with choose_transcriber(service) as transcriber:
        message = await failure(transcriber)
        assert "refused the key" in message and SERVICES[service][1] in message
        await anyio.sleep(0.05)  # Deepgram's next socket is refused too
        server.key = KEY
        assert await transcriber(said(WINDOW)) == WINDOW


@every_service
@pytest.mark.parametrize("fault", ["hang", "drop", "garbage"])
async def test_a_fault_spoils_only_one_utterance(service, server, fault, monkeypatch):
    server.faults = [fault]
    async with choose_transcriber(service) as transcriber:
        with monkeypatch.context() as patch:
            if fault == "hang":
                be_impatient(patch)
            assert ("did not answer in 0 s" in await failure(transcriber)) == (fault == "hang")
        server.faults = []
        assert await transcriber(said(WINDOW)) == WINDOW


@every_service
@pytest.mark.parametrize("status", [400, 429, 503])
async def test_an_error_status_is_put_into_words(service, server, status):
    server.faults, server.refusal = [status], status
    async with choose_transcriber(service) as transcriber:
        message = await failure(transcriber)
    assert f"answered {status}" in message and "LLM" not in message


@every_service
async def test_a_dead_server(service, server, monkeypatch):
    monkeypatch.setenv(SERVICES[service][2], dead_url())
    async with choose_transcriber(service) as transcriber:
        transcriber.begin()
        transcriber.feed(said(DOOR))
        assert "does not answer" in await failure(transcriber)


@every_service
async def test_a_server_that_accepts_and_says_nothing(service, server, monkeypatch):
    be_impatient(monkeypatch)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv(SERVICES[service][2], f"http://127.0.0.1:{listener.getsockname()[1]}")
        async with choose_transcriber(service) as transcriber:
            assert "did not answer" in await failure(transcriber)


@uploaders
async def test_connects_while_the_user_speaks_and_keeps_the_connection(service, server):
    async with choose_transcriber(service) as transcriber:
        transcriber.begin()
        transcriber.feed(said(DOOR))
        await until(lambda: transcriber._client.is_open)
        for text in (DOOR, WINDOW):
            assert await transcriber(said(text)) == text
        assert len(server.sockets) == 1


@uploaders
async def test_a_kept_connection_that_breaks_is_replaced(service, server):
    async with choose_transcriber(service) as transcriber:
        await transcriber(said(DOOR))
        server.faults = ["drop"]
        assert await transcriber(said(WINDOW)) == WINDOW


@pytest.mark.parametrize("service", ["azure"])
async def test_azure_gets_long_speech_in_pieces(server):
    sentence = np.concatenate([said(DOOR), np.zeros(6_400, np.float32)])
    async with choose_transcriber("azure") as transcriber:
        assert await transcriber(np.tile(sentence, 70)) == " ".join([DOOR] * 70)
    assert len(server.requests) > 1


@pytest.mark.parametrize("service", ["azure"])
async def test_azure_reports_its_own_failure(server):
    server.status = "Error"
    async with choose_transcriber("azure") as transcriber:
        assert "failed to transcribe (Error)" in await failure(transcriber)


@deepgram
async def test_deepgram_has_only_a_finalize_left_at_the_pause(server):
    speech = said(f"{DOOR} {WINDOW}")
    async with choose_transcriber("deepgram") as transcriber:
        transcriber.begin()
        for frame in np.array_split(speech, 40):
            transcriber.feed(frame)
        await until(lambda: server.received == 2 * len(speech))
        assert await transcriber(speech) == f"{DOOR} {WINDOW}"
        assert (server.received, server.messages) == (2 * len(speech), ["Finalize"])


@deepgram
async def test_deepgram_is_not_fooled_by_the_answer_to_a_cancelled_call(server):
    server.faults = ["late"]
    async with choose_transcriber("deepgram") as transcriber:
        transcriber.begin()
        transcriber.feed(said(DOOR))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(transcriber, said(DOOR))
            await until(lambda: "Finalize" in server.messages)
            tasks.cancel_scope.cancel()
        transcriber.feed(said(WINDOW))
        assert await transcriber(said(f"{DOOR} {WINDOW}")) == f"{DOOR} {WINDOW}"


@deepgram
async def test_deepgram_closes_the_stream_when_a_finalize_is_ignored(server, monkeypatch):
    monkeypatch.setattr(deepgram_stream, "FINALIZE_S", 0.05)
    server.faults = ["ignore"]
    async with choose_transcriber("deepgram") as transcriber:
        transcriber.begin()
        transcriber.feed(said(DOOR))
        assert await transcriber(said(DOOR)) == DOOR
        assert "CloseStream" in server.messages
        transcriber.feed(said(WINDOW))
        assert await transcriber(said(f"{DOOR} {WINDOW}")) == f"{DOOR} {WINDOW}"


@deepgram
async def test_deepgram_sends_the_utterance_again_if_the_socket_drops_during_it(server):
    async with choose_transcriber("deepgram") as transcriber:
        transcriber.begin()
        transcriber.feed(said(DOOR))
        await until(lambda: server.received and len(server.open) == 2)
        server.drop_connections()
        await until(lambda: transcriber._utterance.ended and transcriber._spare.ended)
        transcriber.feed(said(WINDOW))
        assert await transcriber(said(f"{DOOR} {WINDOW}")) == f"{DOOR} {WINDOW}"


@deepgram
async def test_deepgram_keeps_one_socket_alive_and_closes_the_rest(server, monkeypatch):
    monkeypatch.setattr(deepgram_stream, "KEEP_ALIVE_S", 0.02)
    async with choose_transcriber("deepgram") as transcriber:
        for _ in range(5):
            transcriber.feed(said(DOOR))
            assert await transcriber(said(DOOR)) == DOOR
            transcriber.begin()
        await until(lambda: "KeepAlive" in server.messages and len(server.open) == 1)
    await until(lambda: not server.open)


@deepgram
async def test_deepgram_keeps_two_speakers_apart(server):
    async with choose_transcriber("deepgram") as shared:
        with own_stream(shared) as one, own_stream(shared) as other:
            for own, text in ((one, DOOR), (other, WINDOW)):
                own.begin()
                own.feed(said(text))
            assert (await one(said(DOOR)), await other(said(WINDOW))) == (DOOR, WINDOW)
