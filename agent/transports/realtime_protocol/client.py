"""What is settled about a client before it connects, and the options that it may choose."""

from dataclasses import dataclass, field

from firstword.agent import session as sessions
from firstword.agent.backends import members
from firstword.agent.llm.capabilities import takes_tools
from firstword.agent.runtime import Setup
from firstword.agent.transports.names import check_model, check_voice
from firstword.agent.transports.realtime_protocol.requests import Options, TurnDetection
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger

logger = get_logger(__name__)

THE_AGENTS_OWN = ("instructions", "tools", "tool_choice", "prompt")
PATIENCE = {"low": 0.85, "medium": 0.5, "high": 0.15}


@dataclass(kw_only=True)
class Client:
    private: bool = False
    """Whether the agent's prompt and tools are kept from it."""
    reports: bool = False
    """Whether it speaks our extension."""
    waits: bool = False
    """Whether it will say when it can hear, as a page must: a browser plays nothing before a click."""
    is_visitor: bool = False
    """Whether it has only a client secret, and not the server's token."""
    options: Options | None = None
    """Those that its session starts with."""
    _warned: bool = field(default=False, init=False)

    def current(self, setup: Setup) -> Options:
        return self.options or Options.model_construct(instructions="" if self.private else setup.settings.system)

    def updated(self, setup: Setup, changes: object, param: str) -> Options:
        """Its options with `changes`, if the server can follow them."""
        if self.private and isinstance(changes, dict):
            changes = {name: value for name, value in changes.items() if name not in THE_AGENTS_OWN}
        options = self.current(setup).updated(changes, param)
        check_model(options.model, setup.settings)
        check_voice(options.audio.output.voice, setup.settings)
        if options.audio.input.transcription:
            check_model(options.audio.input.transcription.model, setup.settings)
        if options.tools and not (setup.llm and any(map(takes_tools, members(setup.llm)))):
            # Not an `error`, at which some clients hang up: an LLM is free to call no tool.
            options.tools = []
            if not self._warned:
                logger.warning("A client's tools are ignored, since this LLM cannot call any; serve another --llm")
            self._warned = True
        try:
            setup.voice_at(options.audio.output.speed, options.audio.output.voice)
        except FirstwordError as error:
            raise Refused("invalid_value", str(error), "speed") from None
        return options

    def for_session(self, options: Options, *, can_pause: bool) -> sessions.Options:
        detection = options.audio.input.turn_detection or TurnDetection()
        offered = options.tools if options.tool_choice == "auto" else []
        return sessions.Options(
            barge_in=("pause" if can_pause else "stop") if detection.interrupt_response else "off",
            answers=detection.create_response,
            end_of_turn_ms=None if detection.silence_duration_ms is None else max(1, detection.silence_duration_ms),
            patience=PATIENCE.get(detection.eagerness or "auto"),
            system=None if self.private else options.instructions,
            client_tools=tuple({"type": "function", "function": tool.model_dump(exclude={"type"})} for tool in offered),
            text_only=options.output_modalities == ["text"],
            voice=options.audio.output.voice,
            speed=options.audio.output.speed,
            max_pieces=None if options.max_output_tokens == "inf" else options.max_output_tokens,
        )
