"""Writes a trace of a Pipecat pipeline: `PipelineWorker(pipeline, observers=[TraceObserver("turns.jsonl")])`."""

import os
import time
from dataclasses import dataclass, field
from typing import Any

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace.observing import Observation, failure, mono
from firstword.pipeline.trace.timeline import Timeline
from firstword.pipeline.trace.turn import Turn

try:
    from pipecat.frames import frames
    from pipecat.observers.base_observer import BaseObserver, FrameProcessed, FramePushed
    from pipecat.processors.frame_processor import FrameDirection
    from pipecat.services.llm_service import LLMService
    from pipecat.services.stt_service import STTService
    from pipecat.services.tts_service import TTSService
    from pipecat.transports.base_output import BaseOutputTransport
except ImportError as error:
    raise FirstwordError(f"this observer needs pipecat-ai 1.15 or later ({error}); use its environment") from error

SERVICES = {"stt": STTService, "llm": LLMService, "tts": TTSService}
MOST_TRANSCRIPTS = 200


@dataclass
class _Request:
    """What the user has said since the last turn began."""

    words: list[str] = field(default_factory=list)
    pause: tuple[float, float] | None = None
    """When the speech ended, and when that was noticed."""
    transcribed: float = 0.0


@dataclass
class _Turn:
    started: float
    prompt: str
    stage: tuple[str, float] | None
    """The wait that is running, and since when."""
    timeline: Timeline = field(default_factory=Timeline)
    asked: bool = False
    writing: bool = False
    tools: set[str] = field(default_factory=set)
    awaits_reply: bool = False
    """Whether the LLM has yet to answer a tool's result."""
    holding: bool = False
    """Whether the voice's next utterance is a holding phrase."""
    holding_contexts: set[str | None] = field(default_factory=set)
    holding_until: float = 0.0
    error: str | None = None

    def enter(self, name: str | None, at: float) -> None:
        if self.stage:
            self.timeline.add(*self.stage, at)
        self.stage = (name, at) if name else None

    def advance(self, after: tuple[str, ...], name: str | None, at: float) -> None:
        if self.stage and self.stage[0] in after:
            self.enter(name, at)


class TraceObserver(BaseObserver):  # type: ignore[misc]
    """Appends each turn to `trace`, under the name `variant`. Without `text`, it leaves out all that was said."""

    def __init__(self, trace: str | os.PathLike[str], *, text: bool = True, variant: str = "") -> None:
        super().__init__(observe_every_push=False)
        self._observation = Observation("pipecat", trace, text=text, variant=variant)
        self._turn: _Turn | None = None
        self._request = _Request()
        self._zero: float | None = None

    async def on_push_frame(self, data: FramePushed) -> None:
        if isinstance(data.frame, frames.InputAudioRawFrame):
            return
        with self._observation.guarded():
            if data.direction == FrameDirection.UPSTREAM and data.frame.broadcast_sibling_id is not None:
                return
            if self._zero is None or self._turn is None:  # observers run from a queue, so now is not when it happened
                self._zero = time.time() - data.source.get_clock().get_time() / 1e9
            at = self._zero + data.timestamp / 1e9
            self._observation.settings |= {
                role: type(data.source).__name__ for role, kind in SERVICES.items() if isinstance(data.source, kind)
            }
            self._on_user(data.frame, at)
            if self._turn:
                self._on_llm(self._turn, data.frame, data.source, at)
                self._on_voice(self._turn, data.frame, data.source, at)

    async def on_process_frame(self, data: FrameProcessed) -> None:
        """Fixed text is often queued straight into the voice, and so is never pushed."""
        if isinstance(data.frame, frames.TTSSpeakFrame) and isinstance(data.processor, TTSService) and self._turn:
            self._turn.holding = self._turn.asked and self._turn.timeline.first_token_at is None

    async def cleanup(self) -> None:
        with self._observation.guarded():
            self._finish(time.time(), interrupted=True)
        await super().cleanup()

    def _on_user(self, frame: Any, at: float) -> None:
        request = self._request
        # A turn is released by two frames, in either order.
        just_begun = self._turn is not None and self._turn.stage is not None and self._turn.stage[0] == "context"
        match frame:
            case frames.VADUserStartedSpeakingFrame():
                request.pause = None
            case frames.VADUserStoppedSpeakingFrame():
                request.pause = (frame.timestamp - frame.stop_secs, at)
            case frames.TranscriptionFrame():
                request.words, request.transcribed = [*request.words[-MOST_TRANSCRIPTS:], frame.text.strip()], at
            case frames.UserStoppedSpeakingFrame() if request.pause or not just_begun:
                self._begin(at)
            case frames.LLMContextFrame() if not frame.speculation and not just_begun:
                if (prompt := _last_prompt(frame.context)) is not None:
                    self._request = request if request.words else _Request([prompt])
                    self._begin(at)
            case frames.InterruptionFrame():
                self._finish(at, interrupted=True)

    def _on_llm(self, turn: _Turn, frame: Any, source: Any, at: float) -> None:
        match frame:
            case frames.LLMFullResponseStartFrame():
                turn.asked, turn.writing, turn.awaits_reply = True, True, False
                turn.advance(("context", "tool"), "llm_first_token", at)
            case frames.LLMThoughtTextFrame():
                turn.advance(("llm_first_token",), "reasoning", at)
            case frames.LLMTextFrame():
                turn.timeline.token(frame.text, at)
                if frame.text.strip():
                    turn.advance(("context", "llm_first_token", "reasoning", "tool"), "chunk", at)
            case frames.FunctionCallsStartedFrame():
                turn.tools |= {call.tool_call_id for call in frame.function_calls}
                turn.advance(("llm_first_token", "reasoning"), "tool", at)
            case frames.FunctionCallResultFrame() | frames.FunctionCallCancelFrame():
                turn.tools.discard(frame.tool_call_id)
                turn.awaits_reply = True
            case frames.LLMFullResponseEndFrame():
                turn.writing = False
            case frames.ErrorFrame():
                turn.error = turn.error or failure(frame.processor or source, frame.exception)

    def _on_voice(self, turn: _Turn, frame: Any, source: Any, at: float) -> None:
        match frame:
            case frames.TTSStartedFrame() | frames.AggregatedTextFrame() if not isinstance(frame, frames.TTSTextFrame):
                if turn.holding and frame.context_id:
                    turn.holding = False
                    turn.holding_contexts.add(frame.context_id)
                if frame.context_id not in turn.holding_contexts:
                    turn.advance(("chunk", "context"), "tts", at)
            case frames.TTSAudioRawFrame() if not isinstance(source, BaseOutputTransport):
                samples = mono(frame.audio, frame.num_channels)
                if frame.context_id in turn.holding_contexts:
                    turn.holding_until = max(turn.holding_until, at) + len(samples) / frame.sample_rate
                    return
                turn.enter(None, at)
                if turn.timeline.first_audio_at is None:
                    turn.timeline.latency_s = max(0.0, turn.holding_until - at)
                turn.timeline.audio(samples, frame.sample_rate, at)
            case frames.BotStartedSpeakingFrame() if turn.timeline.first_audio_at and not turn.timeline.latency_s:
                # The transport fills a packet first, and may have been busy.
                turn.timeline.latency_s = max(1e-9, at - turn.timeline.first_audio_at)
            case frames.BotStoppedSpeakingFrame() if turn.timeline.first_audio_at:
                if not (turn.writing or turn.tools or turn.awaits_reply or turn.holding_until + 0.1 > at):
                    self._finish(at)

    def _begin(self, at: float) -> None:
        """The user's turn is over. Without a detector, the end of speech is not known, and the clock starts now."""
        self._finish(at)
        request, self._request = self._request, _Request()
        ended, noticed = request.pause or (at, at)
        self._turn = _Turn(ended, " ".join(request.words), ("context", at))
        self._turn.timeline.add("endpoint", ended, at)
        self._turn.timeline.add("transcribe", noticed, request.transcribed)

    def _finish(self, at: float, *, interrupted: bool = False) -> None:
        turn, self._turn = self._turn, None
        if turn and (turn.asked or turn.timeline.first_audio_at or turn.error):  # or else it was only a noise
            turn.enter(None, at)
            error = None if turn.timeline.is_audible else turn.error
            saved = Turn(prompt=turn.prompt, started=turn.started, interrupted=interrupted and not error, error=error)
            self._observation.save(saved, turn.timeline, at)


def _last_prompt(context: Any) -> str | None:
    """What the user typed, if that is what the LLM is asked about. A greeting answers nobody."""
    message = (context.get_messages() or [None])[-1]
    if not isinstance(message, dict) or message.get("role") != "user":
        return None
    return content if isinstance(content := message.get("content"), str) else ""
