"""Writes a trace of a LiveKit Agents session: `observe(session, "turns.jsonl")`."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from firstword.pipeline.trace.observing import Observation, failure, mono
from firstword.pipeline.trace.records import without_credentials
from firstword.pipeline.trace.timeline import Timeline
from firstword.pipeline.trace.turn import Turn


def observe(session: Any, trace: str | os.PathLike[str], *, text: bool = True, variant: str = "") -> None:
    """Append each turn of an `AgentSession` to `trace`, under the name `variant`. Call it before or after `start`.

    Without `text`, it leaves out all that was said.
    """
    _Observer(session, Observation("livekit", trace, text=text, variant=variant))


class _Pause(NamedTuple):
    began: float
    noticed: float


@dataclass
class _Reply:
    created: float
    by_model: bool
    """Whether a speech-to-speech model began it by itself."""
    timeline: Timeline = field(default_factory=Timeline)
    request: Any = None
    """The user's message. A greeting has none, and nor has a speculative reply that was dropped."""
    released: float = 0.0
    pause: _Pause | None = None
    error: str | None = None


class _Observer:
    def __init__(self, session: Any, observation: Observation) -> None:
        self._session, self._observation = session, observation
        self._replies: dict[str, _Reply] = {}  # by the id of their speech, the newest last
        self._pause: _Pause | None = None
        self._tapped: Any = None
        with observation.guarded():
            session.on("speech_created", self._guarded(self._on_speech))
            session.on("user_state_changed", self._guarded(self._on_user_state))
            session.on("conversation_item_added", self._guarded(self._on_item))
            session.on("error", self._guarded(self._on_error))

    def _guarded(self, handle: Callable[[Any], None]) -> Callable[[Any], None]:
        def guarded(event: Any) -> None:
            with self._observation.guarded():
                handle(event)

        return guarded

    def _on_user_state(self, event: Any) -> None:
        if event.old_state == "speaking":  # 1.8 backdates the event itself
            self._pause = _Pause(getattr(event, "speech_timestamp", None) or event.created_at, time.time())
        elif event.new_state == "speaking":
            self._pause = None

    def _on_speech(self, event: Any) -> None:
        if event.source == "generate_reply":  # what `say` says is a greeting or a holding phrase
            self._replies[event.speech_handle.id] = _Reply(event.created_at, not event.user_initiated)
            event.speech_handle.add_done_callback(self._guarded(self._on_done))
            self._tap(self._session.output.audio)

    def _on_item(self, event: Any) -> None:
        reply = next(reversed(self._replies.values()), None)
        if reply and reply.request is None and getattr(event.item, "role", None) == "user":
            reply.request, reply.released, reply.pause, self._pause = event.item, event.created_at, self._pause, None

    def _on_error(self, event: Any) -> None:
        for reply in self._replies.values():
            reply.error = failure(event.source, getattr(event.error, "error", None))

    def _tap(self, output: Any) -> None:
        """No event carries the audio. A link added to the chain of outputs would change its count of segments."""
        if output is None or output is self._tapped:
            return
        self._tapped, capture = output, output.capture_frame
        held_up = 0.0

        async def capture_frame(frame: Any) -> Any:
            nonlocal held_up
            now = time.time()
            with self._observation.guarded():
                speech = self._session.current_speech
                if output is self._tapped and speech and (reply := self._replies.get(speech.id)):
                    reply.timeline.audio(mono(frame.data, frame.num_channels), frame.sample_rate, now, held_up=held_up)
            try:
                return await capture(frame)
            finally:
                held_up = time.time() - now

        output.capture_frame = capture_frame

    def _on_done(self, speech: Any) -> None:
        reply = self._replies.pop(speech.id)
        if reply.request is None:
            return
        for role in ("stt", "llm", "tts"):
            if part := getattr(self._session.current_agent, role, None) or getattr(self._session, role, None):
                model = without_credentials(str(getattr(part, "model", "unknown")))
                self._observation.settings[role] = f"{type(part).__name__} {model}".removesuffix(" unknown")
        messages = [item for item in speech.chat_items if item.type == "message" and item.role == "assistant"]
        started = _add_hearing(reply)
        _add_answering(reply, speech.chat_items, messages[0] if messages else None)
        said = " ".join(message.text_content or "" for message in messages)
        error = None if reply.timeline.is_audible else reply.error
        interrupted = bool(speech.interrupted) and not error
        prompt = reply.request.text_content or ""
        turn = Turn(prompt=prompt, reply=said, heard=said, started=started, interrupted=interrupted, error=error)
        self._observation.save(turn, reply.timeline, time.time())


def _add_hearing(reply: _Reply) -> float:
    """Add the waits before the user's turn was released, and return the turn's start."""
    metrics, timeline = reply.request.metrics, reply.timeline
    started: float | None = metrics.get("stopped_speaking_at") or (
        reply.pause.began if reply.pause and reply.by_model else None
    )
    if started is None:  # it was typed
        reply.released = reply.created
        return reply.created
    if "end_of_turn_delay" not in metrics:  # a speech-to-speech model, whose transcript comes late
        reply.released = reply.created
    ended = min(started + metrics.get("end_of_turn_delay", reply.released - started), reply.released)
    timeline.add("endpoint", started, ended)
    noticed = reply.pause.noticed if reply.pause else started
    timeline.add("transcribe", noticed, min(started + metrics.get("transcription_delay", 0), ended))
    reply.released = min(ended + metrics.get("on_user_turn_completed_delay", 0), reply.released)
    timeline.add("context", ended, reply.released)
    return started


def _add_answering(reply: _Reply, items: list[Any], message: Any) -> None:
    """LiveKit gives lengths, which are laid end to end from the moment that the LLM was asked."""
    timeline, metrics = reply.timeline, message.metrics if message else {}

    def add(name: str, start: float, end: float) -> None:  # what a speculative reply did in time delayed nothing
        timeline.add(name, max(start, reply.released), max(end, reply.released))

    asked = reply.created
    for item in items[: items.index(message)] if message else items:
        if item.type == "function_call" and item.created_at < (timeline.first_audio_at or time.time()):
            add("llm_first_token", asked, item.created_at)
            asked = item.created_at
        elif item.type == "function_call_output" and item.created_at < (timeline.first_audio_at or time.time()):
            add("tool", asked, item.created_at)
            asked = item.created_at
    if timeline.first_audio_at is None:
        return
    timeline.latency_s = max(0.0, metrics.get("playback_latency", 0.0))
    if "llm_node_ttft" not in metrics:
        add("response", asked, timeline.first_audio_at)
        return
    first_token = asked + metrics["llm_node_ttft"]
    sentence = asked + metrics["llm_node_ttfs"] if "llm_node_ttfs" in metrics else first_token
    add("llm_first_token", asked, first_token)
    add("chunk", first_token, sentence)
    add("tts", sentence, max(sentence, reply.released) + metrics.get("tts_node_ttfb", 0.0))
