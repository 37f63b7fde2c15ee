"""Fuzzes what an agent reads from callers, models, tools and files. Any exception but a FirstwordError is a finding.

    python -m benchmarks.fuzz.inputs TARGET [libFuzzer flags]

TARGET is history, webhook, twilio, audiosocket, wyoming, assistant, wake, sound, calls, offer or result. All of it runs
in process, and opens no socket. `sound` needs the extra ffmpeg, `offer` the extra webrtc, and `wake` wake-word.
A finding is saved in the working folder; give its path in place of the flags to run it again.
"""

import base64
import copy
import importlib.resources
import io
import json
import os
import re
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import anyio
import atheris
import numpy as np
import soundfile
from starlette.datastructures import MultiDict
from starlette.requests import Request
from twilio.request_validator import RequestValidator

from benchmarks.fuzz.runner import FOLDER, ODD_VALUES, TESTS, fuzz, pieces

with atheris.instrument_imports(include=["firstword"]):
    from firstword.agent.hearing import SAMPLE_RATE, Frame
    from firstword.agent.hearing.decoding import decoded
    from firstword.agent.hearing.wake_word import WakeWord
    from firstword.agent.llm import messages, prompts, text_calls
    from firstword.agent.profile.recordings.audio_file import AudioFile
    from firstword.agent.server.twilio import StreamTokens, TwilioRoutes
    from firstword.agent.server.wyoming import answer
    from firstword.agent.session.history import History, as_request, trim
    from firstword.agent.tools.results import shortened
    from firstword.agent.transports import audiosocket as asterisk
    from firstword.agent.transports import limits
    from firstword.agent.transports.phone import start_message
    from firstword.agent.transports.twilio import TwilioTransport
    from firstword.agent.transports.webrtc.negotiation import MOST_CANDIDATES, checked_offer
    from firstword.pipeline.contracts import Samples, ToolCall
    from firstword.pipeline.errors import FirstwordError
    from firstword.pipeline.net.wyoming import AudioReader, Event, Peer, audio_chunks, audio_start

from tests.agent.hearing.test_decoding import BROWSERS, recorded, streamed
from tests.agent.llm.test_text_calls import FORMS, ORDINARY, PIECES, SCHEMA
from tests.agent.server.wire import Drafting, served
from tests.fakes import on_virtual_clock, tone

LONGEST_SOUND_S = 20
# JSON Schema allows each of these, and MCP servers and Realtime clients write their own.
ODD_SCHEMAS = {"any": True, "either": {"anyOf": [{"type": "string"}, False]}, "maybe": {"type": ["string", "null"]}}
TOOLS = [{"name": "get_weather", "parameters": {"properties": SCHEMA["properties"] | ODD_SCHEMAS}}]
CALL_WORDS = [*PIECES, *ODD_VALUES, "+1j", "b'x'", "{1}", "...", "**", "-" * 300, "<think>", "</think>"]
FORM_WORDS = [
    *"&=+;",
    "%00",
    "%0A",
    "%22",
    "%26",
    "%3C",
    "%FF",
    "%EF%BF%BE",
    "%ED%A0%80",
    "%C2%85",
    "&From=",
    "9" * 600,
]
OFFER = """v=0
o=- 1 2 IN IP4 0.0.0.0
s=-
t=0 0
a=fingerprint:sha-256 00
m=audio 9 UDP/TLS/RTP/SAVPF 111
a=rtpmap:111 opus/48000/2
a=candidate:1 1 udp 1 203.0.113.7 9 typ host
a=candidate:2 1 udp 1 2001:db8::7 9 typ host
a=candidate:3 1 udp 1 3f2a.local 9 typ host
a=end-of-candidates
m=application 9 UDP/DTLS/SCTP webrtc-datachannel
a=sctp-port:5000
"""
OFFER_WORDS = [*(f"\n{line}\n" * times for line in OFFER.splitlines() for times in (1, 9)), *" \r\x0b\x85\u2028%:"]


class Stream:
    """A TCP stream that brings these parts, and ends."""

    def __init__(self, parts: Iterable) -> None:
        self._parts = iter(parts)

    async def receive(self, max_bytes: int = 0) -> bytes:
        if (part := next(self._parts, None)) is None:
            raise anyio.EndOfStream
        return part

    async def send(self, *_: object) -> None:
        pass


class Socket(Stream):
    """A WebSocket that brings a message for each part."""

    async def receive(self) -> dict:
        with suppress(anyio.EndOfStream):
            return {"type": "websocket.receive", "text": await super().receive()}
        return {"type": "websocket.disconnect"}

    accept = close = send_text = Stream.send


class Recorder(Stream):
    """Keeps what it is sent."""

    sent = b""

    async def send(self, data: bytes) -> None:
        self.sent += data

    send_eof = Stream.send


class Listener:
    """Stands in for a session, and checks what it is given."""

    def begin(self) -> None:
        pass

    async def hear(self, frame: Frame) -> None:
        check_sound(frame.samples)
        assert np.isfinite(frame.at)

    def press(self, key: str) -> None:
        assert key in limits.KEYS


def check_sound(samples: Samples) -> None:
    assert samples.dtype == np.float32 and (np.abs(samples) < 4).all()  # resampling overshoots


def strict_json(text: str) -> object:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def history(data: bytes) -> None:
    """What loads can be saved again, trimmed, and sent to any model."""
    (path := FOLDER / "history.json").write_bytes(data)
    (loaded := History()).load(path)
    (again := History()).load_json(loaded.to_json())
    assert again == loaded
    trim(loaded, 100, last_is_open=False)
    request = messages.alternating(messages.with_signatures(as_request("Be brief.", loaded)))
    json.dumps(copy.deepcopy(messages.without_signatures(request)))
    assert all(isinstance(call["name"], str) for message in request for call in prompts.calls_in(message))


def history_seeds() -> Iterator[bytes]:
    whole = (TESTS / "released/history-1.json").read_text()
    yield from (whole.encode(), whole.encode("utf-16"))
    for message in (*json.loads(whole)["messages"], {"role": "system", "content": [{"type": "text", "text": "Hi"}]}):
        yield History([message, message]).to_json().encode()


@on_virtual_clock
async def webhook(data: bytes) -> None:
    """What Twilio's package signs gets TwiML that only streams, with a token that opens once."""

    async def receive() -> dict:
        return {"type": "http.request", "body": data}

    os.environ["TWILIO_AUTH_TOKEN"] = "key"
    form = MultiDict(parse_qsl(data.decode(errors="replace"), keep_blank_values=True))
    signature = RequestValidator("key").compute_signature("https://calls.example/twilio/voice", form)
    for sent, status in ((data[:40], 403), (signature.encode(), 200)):
        request = Request({"type": "http", "query_string": b"", "headers": [(b"x-twilio-signature", sent)]}, receive)
        response = await TwilioRoutes("calls.example").routes[0].endpoint(request)
        assert response.status_code == status
    elements = list(ElementTree.fromstring(response.body).iter())
    assert [each.tag for each in elements] == ["Response", "Connect", "Stream", "Parameter", "Parameter"]
    (token, caller), tokens = (each.get("value") for each in elements[3:]), StreamTokens("key")
    assert max(len(token), len(caller)) < 490
    assert [tokens.redeem(token, form.get("CallSid", ""), caller) for _ in range(2)] == [True, False]


def webhook_seeds() -> Iterator[bytes]:
    for direction in ("inbound", "outbound-api"):
        yield f"CallSid=CA1&From=%2B15550100&To=sip%3Aada%40calls.example&Direction={direction}&CallerName=".encode()


@on_virtual_clock
async def twilio(data: bytes) -> None:
    socket = Socket(data.decode(errors="ignore").split("\n"))
    if await start_message(socket):
        await TwilioTransport(socket, dict.fromkeys(("callSid", "accountSid", "streamSid"), "A1")).run(Listener())


def twilio_seeds() -> Iterator[bytes]:
    payload = base64.b64encode(bytes(range(40))).decode()
    media = [{"media": {"track": "inbound", "chunk": str(n), "payload": payload}} for n in (1, 3, 2, 5, 6, 7, 8, 900)]
    for events in (media, [{"mark": {"name": "1"}}, {"dtmf": {"digit": "#"}}, *media[:2], {"stop": {}}]):
        yield "\n".join(json.dumps({"event": next(iter(each)), **each}) for each in ({"start": {}}, *events)).encode()


@on_virtual_clock
async def audiosocket(data: bytes) -> None:
    if transport := await asterisk.AudioSocketTransport.accept(Stream([data])):
        await transport.run(Listener())


def audiosocket_seeds() -> Iterator[bytes]:
    for kind in asterisk.RATES:
        sounds = [(kind, bytes(range(120))), (asterisk.KEY, b"5"), (asterisk.AUDIO, b"abc"), (kind, b"ab" * 200)]
        frames = [(asterisk.CALL_ID, bytes(16)), *sounds, (asterisk.ERROR if kind % 2 else asterisk.HANG_UP, b"\1")]
        yield b"".join(asterisk.HEADER.pack(each, len(payload)) + payload for each, payload in frames)


@on_virtual_clock
async def wyoming(data: bytes) -> None:
    peer, reader = Peer(Stream(pieces(data, data))), AudioReader(SAMPLE_RATE)
    while event := await peer.receive():
        assert bytes(await Peer(Stream([bytes(event)])).receive()) == bytes(event)
        if event.type == "audio-chunk":
            check_sound(reader.read(event))
        else:
            event.get("text", str, "")
    check_sound(reader.finish())


def wyoming_seeds() -> Iterator[bytes]:
    for rate in (4_000, 16_000, 22_050):
        events = [Event("ping", {"text": "a"}), audio_start(rate), *audio_chunks(b"abc", rate), Event("audio-stop")]
        yield b"".join(map(bytes, events))
        layout = {"rate": rate, "width": 4, "channels": 2}  # in the header, where a new value breaks no length
        yield (json.dumps({"type": "audio-chunk", "data": layout, "payload_length": 9}).encode() + b"\n123456789") * 2
    yield b'{"type": "synthesize", "data": {"text": "Hi"}}\n'


@on_virtual_clock
async def assistant(data: bytes) -> None:
    """Each line is one event for the Wyoming service. Its answers are in order, and its place is given back."""
    audio = b', "payload_length": 1001}\n' + bytes(range(143)) * 7
    lines = [line[:-1] + audio if b"audio-chunk" in line else line + b"\n" for line in data.split(b"\n")]
    async with served(transcriber=Drafting()) as app:
        with anyio.fail_after(limits.IDLE_S), suppress(anyio.EndOfStream):
            await answer(stream := Recorder(lines), app.engine)
        assert app.engine.sessions == 0
    peer, kinds = Peer(Stream([stream.sent] if stream.sent else [])), ""
    while event := await peer.receive():
        strict_json(json.dumps(event.data))
        kinds += f"{event.type} " * (event.type not in ("info", "pong"))
    begun = "audio-start (audio-chunk )+"
    assert re.fullmatch(f"({begun}audio-stop (synthesize-stopped )?|transcript )*({begun})?(error )?", kinds), kinds


def assistant_seeds() -> Iterator[bytes]:
    voice, layout = {"name": "", "language": "en_US", "speaker": "a"}, {"rate": 22_050, "width": 2, "channels": 1}
    whole = ("synthesize", {"text": "It is $3. Go on.", "voice": voice, "text_format": "text"})
    chunks = [("synthesize-chunk", {"text": text}) for text in ("It is $", "3. Go", " on.")]
    streamed = [
        ("synthesize-start", {"voice": voice}),
        *chunks,
        ("ping", {"text": "a"}),
        whole,
        ("synthesize-stop", {}),
    ]
    heard = [("transcribe", {"name": "default", "language": "en"}), ("audio-start", layout)]
    heard += [("audio-chunk", layout), ("audio-chunk", layout), ("audio-stop", {})]
    for events in ([("describe", {}), whole], streamed, heard, [*heard, whole, *streamed]):
        yield "\n".join(json.dumps({"type": kind, "data": fields}) for kind, fields in events).encode()


def wake(data: bytes) -> None:
    """A model that loads can listen, and its phrase can be shown."""
    (path := FOLDER / "word.json").write_bytes(data)
    (detector := WakeWord(str(path))).find(tone(0.2, SAMPLE_RATE))
    detector.phrase.encode()


def wake_seeds() -> Iterator[bytes]:
    models = importlib.resources.files("pymicro_wakeword") / "models"
    (FOLDER / "alexa.tflite").write_bytes((models / "alexa.tflite").read_bytes())
    yield (models / "alexa.json").read_bytes()
    micro = {"probability_cutoff": 0.9, "sliding_window_size": 5}
    yield json.dumps({"model": "alexa.tflite", "wake_word": "Alexa", "micro": micro}).encode()


def sound(data: bytes) -> None:
    (path := FOLDER / "sound").write_bytes(data)
    with suppress(FirstwordError), path.open("rb") as file, decoded(file, "it", LONGEST_SOUND_S) as blocks:
        for block in blocks:
            check_sound(block)
    recording = AudioFile(path)
    for _, block in zip(range(LONGEST_SOUND_S), recording.blocks(), strict=False):
        check_sound(block)


def sound_seeds() -> Iterator[bytes]:
    samples = tone(0.05, SAMPLE_RATE)
    yield from (recorded(samples, *kind) for kind in BROWSERS)
    yield from (streamed(samples, form) for form in ("wav", "mp3", "opus", "flac"))
    for form in ("WAV FLOAT", "WAV ULAW", "WAV IMA_ADPCM", "RF64 PCM_24", "AIFF PCM_16", "OGG VORBIS", "AU PCM_16"):
        container, subtype = form.split()
        soundfile.write(file := io.BytesIO(), np.full((40, 2), 0.3), 8000, subtype, format=container)
        yield file.getvalue()
    yield b"ID3\4\0\0\0\0\0\0" + streamed(samples, "mp3") * 2


@on_virtual_clock
async def calls(data: bytes) -> None:
    async def read(parts: Iterable[str]) -> tuple[str, list]:
        async def tokens() -> AsyncIterator[str]:
            for part in parts:
                yield part

        items = [item async for item in text_calls.without_text_calls(tokens(), TOOLS)]
        found = [messages.call_entry(item)["function"] for item in items if isinstance(item, ToolCall)]
        assert all(each["name"] == "get_weather" and strict_json(each["arguments"]) is not None for each in found)
        return "".join(item for item in items if isinstance(item, str)), found

    whole = data.decode(errors="ignore")
    assert await read(pieces(whole, data)) == await read([whole])


def calls_seeds() -> Iterator[bytes]:
    yield from (text.encode() for text in (*FORMS.values(), *ORDINARY))
    yield from (FORMS["glm"].replace("city", name).encode() for name in ODD_SCHEMAS)


def offer(data: bytes) -> None:
    """aiortc, as it reads what is left, finds only the candidates that were meant to be kept."""
    from aiortc.sdp import SessionDescription

    behind_nat = zlib.crc32(data) % 4 > 0
    checked = checked_offer(data.decode("utf-8-sig", "replace"), behind_nat=behind_nat)
    assert checked_offer(checked, behind_nat=behind_nat) == checked
    try:
        tracks = SessionDescription.parse(checked).media
    except Exception:  # `Peer.answer` refuses the offer then
        return
    hosts = [candidate.ip for track in tracks for candidate in track.ice_candidates]
    assert len(tracks) <= 2 and not any(track.ice_candidates_complete for track in tracks)
    assert len(hosts) <= MOST_CANDIDATES * behind_nat and not any(host.endswith(".local") for host in hosts)


def offer_seeds() -> Iterator[bytes]:
    yield from (OFFER.encode(), OFFER.replace("\n", "\r\n").encode())


def result(data: bytes) -> None:
    text, most = data.decode(errors="ignore"), 200 + zlib.crc32(data) % 300
    short = shortened(text, most)
    assert len(short.encode()) <= most
    assert shortened(short, most) == short
    try:
        strict_json(text)
    except (ValueError, RecursionError):
        return
    strict_json(short)


def result_seeds() -> Iterator[bytes]:
    rows = [{"id": number, "name": "Zoë " * 9, "tags": [1.5, None]} for number in range(9)]
    for value in (rows, {"rows": rows}, "word " * 120, 10**300):
        yield from (json.dumps(value).encode(), shortened(json.dumps(value), 450).encode(), str(value).encode())


if __name__ == "__main__":
    os.environ["FIRSTWORD_END_OF_TURN_MODEL"] = "off"
    fuzz(
        globals(),
        words={calls: CALL_WORDS, offer: OFFER_WORDS, webhook: FORM_WORDS},
        binary={audiosocket, sound},
        longest={audiosocket: 2000, calls: 600},
    )
