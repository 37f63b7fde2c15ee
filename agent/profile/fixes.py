"""What cuts each wait: in any pipeline, in ours, and in the frameworks that we observe."""

from typing import NamedTuple, TypeAlias

from firstword.agent.llm.services import reasoning_parameter
from firstword.agent.profile.summary import Summary
from firstword.pipeline.trace.names import VOICE_WAITS


class Fix(NamedTuple):
    setting: str | None
    text: str


REMEDIES = {
    "load": "Load the models before the first turn",
    "connect": "Open the connection before the first turn",
    "endpoint": "Wait less for the end of the turn, at the risk of cutting in",
    "transcribe": "Use a smaller or a streaming transcriber",
    "context": "Fetch the context faster, or give up on it sooner",
    "llm_first_token": "Use a smaller or nearer LLM, or a shorter system prompt",
    "reasoning": "Stop the model from reasoning before it speaks",
    "tool": "Make the tool faster, or have the agent speak while it runs",
    "chunk": "Hand the voice the first words, without waiting for the rest",
    "tts": "Give the voice less text at first, play its first chunk at once, or use a faster voice",
    "voice": "Use a faster voice",
    "unstreamed": "Play audio from its first chunk",
    "leading_silence": "Use a voice that starts with less silence",
    "playback": "Use a smaller output buffer or another device",
    "other": "No stage explains that time: look for a busy CPU, or mark more stages",
    "fallback": "That time went to a backend that failed: mend it, or lower voice_deadline_ms or llm_deadline_ms",
    "queue": "The voice was waiting for a core: run fewer sessions at once, or add cores",
    "network": "That is the way to the service and back: use a nearer region, or a local backend",
    "input": "That is the wait for the text itself: send it sooner",
    "response": "That is all of the agent's work. To split it, add an observer or record_turn inside the agent",
    "filler": "A filler only covers the wait: speed up the tool or the model behind it",
}
# For each wait, the setting that governs it, and how to write that.
Table: TypeAlias = dict[str, tuple[str | None, str]]
OURS: Table = {
    "load": ("warm", "warm = true"),
    "connect": ("warm", "warm = true"),
    "endpoint": (
        "patience",
        "a lower patience (0 to 1; the default is 0.5), an end_of_turn_model, or a fixed end_of_turn_ms",
    ),
    "transcribe": ("transcriber", "--transcriber whisper:openai/whisper-tiny, or a service such as deepgram"),
    "context": ("context_deadline_ms", "the agent's context function, and context_deadline_ms"),
    "llm_first_token": ("llm", "--llm, --model, --system"),
    "reasoning": ("llm_parameters", "{reasoning} under [llm_parameters]"),
    "chunk": ("chunking", "--chunking early"),
    "voice": ("voice", "--voice"),
    "leading_silence": ("voice", "--voice"),
    "playback": ("buffer_ms", "buffer_ms, --speaker"),
    "unstreamed": ("stream_audio", "stream_audio = true"),
}
PIPECAT: Table = {
    "endpoint": (
        "stop_secs",
        "VADParams(stop_secs=...), and the stop strategy in LLMUserAggregatorParams(user_turn_strategies=...), "
        "which is a turn analyzer's stop_secs or user_speech_timeout",
    ),
    "transcribe": ("stt", "the STT service and its model; a SegmentedSTTService starts only once speech has ended"),
    "context": (None, "the processors between the user aggregator and the LLM"),
    "llm_first_token": ("llm", "the LLM service's Settings(model=..., system_instruction=...)"),
    "reasoning": ("llm", "the thinking or reasoning option in the LLM service's Settings"),
    "tool": (None, "the handler in register_function, and a TTSSpeakFrame from on_function_calls_started"),
    "chunk": (
        "text_aggregation_mode",
        "text_aggregation_mode=TextAggregationMode.TOKEN if the TTS service streams, "
        "or else an LLMTextProcessor(text_aggregator=...) that cuts the first clause",
    ),
    "tts": ("tts", "a TTS service that streams over a WebSocket"),
    "leading_silence": ("tts", "the TTS service's Settings(voice=...)"),
    "playback": ("audio_out_10ms_chunks", "TransportParams(audio_out_10ms_chunks=1), and the voice's own sample rate"),
}
LIVEKIT: Table = {
    "endpoint": (
        "min_delay",
        'turn_handling={"endpointing": {"min_delay": ..., "max_delay": ...}}, and the VAD\'s min_silence_duration',
    ),
    "transcribe": ("stt", "AgentSession(stt=...); one that does not stream starts only once speech has ended"),
    "context": ("on_user_turn_completed", "the agent's on_user_turn_completed"),
    "llm_first_token": ("llm", 'AgentSession(llm=...), and turn_handling={"preemptive_generation": {"enabled": True}}'),
    "tool": (None, "the function_tool, and session.say from inside it"),
    "chunk": (
        "sentence_tokenizer",
        "a sentence_tokenizer with a lower min_sentence_len and stream_context_len, "
        "or a FlushSentinel from llm_node after the first clause",
    ),
    "tts": ("tts", 'AgentSession(tts=...), and turn_handling={"preemptive_generation": {"preemptive_tts": True}}'),
    "leading_silence": ("tts", "the TTS plugin's voice"),
    "playback": (None, "session.output.audio, or the avatar that it leads to"),
}
REALTIME: Table = {
    "endpoint": (
        "turn_detection",
        "silence_duration_ms or eagerness in the session's turn_detection. "
        "A server that works during the pause hides its other waits in this one",
    )
}
FRAMEWORKS = {"pipecat": PIPECAT, "livekit": LIVEKIT, "call": REALTIME}


def fix_for(wait: str, summary: Summary) -> Fix:
    settings = summary.settings
    chunking = settings.get("chunking")  # a pipeline that is not ours records none
    if wait == "chunk" and chunking == "early":
        gap_ms = summary.main.token_gap_ms
        pace = f"; tokens come {gap_ms:,.0f} ms apart" if gap_ms else ""
        return Fix(
            "llm",
            f"The voice is waiting for enough words{pace}. Use an LLM that writes faster (--llm), "
            "or a voice that can start on an open sentence, as Piper does (--voice).",
        )
    kind = wait
    if wait in VOICE_WAITS:
        unstreamed = settings.get("stream_audio") is False
        kind = "unstreamed" if unstreamed else "voice" if chunking == "early" else "chunk" if chunking else "tts"
    remedy = REMEDIES.get(kind, "No setting governs it: speed up the code that marks that stage")
    table = OURS if chunking else FRAMEWORKS.get(str(settings.get("source")), {})
    if kind not in table:
        return Fix(None, f"{remedy}.")
    setting, how = table[kind]
    return Fix(setting, f"{remedy}: {how.replace('{reasoning}', _least_reasoning(summary))}.")


def _least_reasoning(summary: Summary) -> str:
    llm, model = summary.settings.get("llm"), summary.settings.get("model")
    first = llm[0] if isinstance(llm, list) and llm else llm
    return reasoning_parameter(str(first), str(model) if model else None) or 'reasoning_effort = "none"'
