"""The caller's side of OpenAI's Realtime protocol, GA or beta."""

import math
from dataclasses import replace
from typing import Any

from websockets.asyncio.client import ClientConnection

from firstword.agent.profile.calls.line import Line
from firstword.agent.profile.calls.speaker import Speaker
from firstword.pipeline.audio.formats import FORMATS, Format
from firstword.pipeline.audio.wav import RATES
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
TRANSCRIPTION = {"model": "whisper-1"}


class RealtimeLine(Line):
    def __init__(self, socket: ClientConnection) -> None:
        super().__init__(socket)
        self._commits = False
        self._transcripts: dict[str, tuple[float, str]] = {}
        self._deleted: dict[str, float] = {}
        self._replies: list[tuple[float, list[str]]] = []
        self._playing: tuple[str, float] | None = None  # the item, and when it began to play

    async def start(self) -> None:
        """The server's own settings are what is measured. Only transcripts are asked for."""
        while (event := await self.receive()).get("type") != "session.created":
            if event.get("type") == "error":
                raise FirstwordError(f"it refused the call: {_message(event)}")
        try:
            session = event.get("session") or {}
            audio = session.get("audio") or {}
            hearing = audio.get("input") or session
            self.sends = _format(hearing.get("format") or session.get("input_audio_format"))
            self.receives = _format((audio.get("output") or {}).get("format") or session.get("output_audio_format"))
            self._commits = hearing.get("turn_detection", True) is None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise FirstwordError("its session has an unknown audio format; set PCM, mu-law or A-law") from error
        self.speaker = Speaker(self.receives.rate)
        if audio and not hearing.get("transcription"):
            update = {"type": "realtime", "audio": {"input": {"transcription": TRANSCRIPTION}}}
            await self.send(type="session.update", session=update)

    async def send_audio(self, samples: Samples) -> None:
        await self.send(type="input_audio_buffer.append", audio=self.encoded(samples))

    async def end_request(self) -> None:
        if self._commits:
            await self.send(type="input_audio_buffer.commit")
            await self.send(type="response.create")

    async def handle(self, event: dict[str, Any], now: float) -> None:
        match event.get("type"):
            case "response.output_audio.delta" | "response.audio.delta":
                if (item := event.get("item_id")) and (not self._playing or self._playing[0] != item):
                    self._playing = (item, now + self.speaker.queued(now))
                self.play(event["delta"], now)
            case "response.output_audio_transcript.delta" | "response.audio_transcript.delta":
                if not self._replies:
                    self._replies.append((now, []))
                if not self._replies[-1][1]:
                    self.milestones.append((now, "text"))
                self._replies[-1][1].append(str(event["delta"]))
            case "input_audio_buffer.speech_started":
                await self._barge_in(now)
            case "input_audio_buffer.speech_stopped":
                self.milestones.append((now, "speech_stopped"))
            case "conversation.item.input_audio_transcription.completed":
                self._transcripts[str(event.get("item_id"))] = (now, str(event.get("transcript") or ""))
                self.milestones.append((now, "transcript"))
            case "conversation.item.deleted":  # the speaker went on, and the whole request is answered again
                self._deleted[str(event.get("item_id"))] = now
            case "response.created":
                self.responding = True
                self._replies.append((now, []))
                self.milestones.append((now, "response"))
            case "response.done":
                self.responding = False
                response = event.get("response") or {}
                if response.get("status") in ("failed", "incomplete"):
                    self.complaint = _message(response.get("status_details") or {})
            case "response.output_text.delta" | "response.text.delta":
                self.complaint = "it answered in text; set its session to answer in audio"
            case "error" | "conversation.item.input_audio_transcription.failed":
                self.complaint = _message(event)

    def words(self, since: float, until: float) -> tuple[str, str]:
        kept = [each for item, each in self._transcripts.items() if self._deleted.get(item, math.inf) > until]
        said = [text.strip() for at, text in kept if since < at <= until]
        replies = ["".join(pieces) for at, pieces in self._replies if since < at <= until and pieces]
        return " ".join(said), replies[-1] if replies else ""

    async def _barge_in(self, now: float) -> None:
        """As any client does: fall silent, and tell the server how much was heard."""
        playing, self._playing = self._playing if self.speaker.queued(now) else None, None
        self.clear(now)
        if playing:
            item, began = playing
            heard_ms = max(0, int((now - began - self.speaker.starved(began, now)) * 1000))
            await self.send(type="conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=heard_ms)


def _format(given: Any) -> Format:
    if not isinstance(given, dict):
        return FORMATS[BETA_FORMATS[given or "pcm16"]]
    named = FORMATS[given.get("type") or "audio/pcm"]
    if (rate := int(given.get("rate") or named.rate)) not in RATES:
        raise ValueError(rate)
    return replace(named, rate=rate)


def _message(event: dict[str, Any]) -> str:
    error = event.get("error") or event.get("reason")
    return str((error.get("message") or error.get("code") if isinstance(error, dict) else error) or "no cause given")
