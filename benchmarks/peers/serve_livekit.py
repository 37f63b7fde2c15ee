"""LiveKit Agents with the turn-taking that it runs offline, and its first chunk cut after 4 words.

That is its own Silero, its turn detector v1-mini, and preemptive generation. Its hosted models are not used.
"""

import harness  # noqa: F401  # isort: skip

import asyncio

import peer_server
from livekit import rtc
from livekit.agents import (
    AgentSession,
    APIConnectOptions,
    ConversationItemAddedEvent,
    inference,
    stt,
    tokenize,
    tts,
    utils,
)
from livekit.agents.llm import ChatContext
from livekit.agents.voice import io
from livekit.plugins import openai
from peer_server import INPUT_RATE, Desk, arguments
from run_livekit import EarlyFirstChunk, PiperTTS, SpeakerOutput
from speaker import Speaker


class Transcriber(stt.STT):
    def __init__(self) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))

    async def _recognize_impl(
        self, buffer: utils.AudioBuffer, *, language: object = None, conn_options: APIConnectOptions
    ) -> stt.SpeechEvent:
        text = await peer_server.transcribe(bytes(rtc.combine_audio_frames(buffer).data))
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[stt.SpeechData("en", text)])


class Input(io.AudioInput):
    def __init__(self) -> None:
        super().__init__(label="caller")
        self.frames: asyncio.Queue[rtc.AudioFrame] = asyncio.Queue()

    async def __anext__(self) -> rtc.AudioFrame:
        return await self.frames.get()


class Output(SpeakerOutput):
    desk: Desk

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await self.desk.play(frame.data.cast("B"))
        await super().capture_frame(frame)

    def clear_buffer(self) -> None:
        super().clear_buffer()
        self.clearing = asyncio.create_task(self.desk.send("input_audio_buffer.speech_started"))


async def open_desk() -> Desk:
    desk, source, speaker = Desk(), Input(), Speaker()
    sentences = tokenize.blingfire.SentenceTokenizer(min_sentence_len=1, stream_context_len=1, retain_format=True)
    session = AgentSession(
        stt=Transcriber(),
        llm=openai.LLM(model="paced", base_url=arguments.llm, api_key="unused"),
        tts=tts.StreamAdapter(tts=PiperTTS(arguments.voice), sentence_tokenizer=sentences),
        turn_handling={"turn_detection": inference.TurnDetector(version="v1-mini"), "interruption": {"mode": "vad"}},
        tts_text_transforms=None,
        user_away_timeout=None,
        aec_warmup_duration=None,
    )
    session.input.audio, session.output.audio = source, (output := Output(speaker))
    output.desk, agent = desk, EarlyFirstChunk(instructions="Be helpful.")

    @session.on("conversation_item_added")
    def on_item(event: ConversationItemAddedEvent) -> None:
        if getattr(event.item, "role", None) == "user":
            desk.showing = asyncio.create_task(desk.show(event.item.text_content))

    async def start_over() -> None:
        await session.interrupt(force=True)
        session.clear_user_turn()
        await agent.update_chat_ctx(ChatContext.empty())
        speaker.reset()

    desk.hear = lambda pcm: source.frames.put(rtc.AudioFrame(pcm, INPUT_RATE, 1, len(pcm) // 2))
    desk.start_over = start_over
    await session.start(agent, record=False)
    return desk


if __name__ == "__main__":
    peer_server.main(open_desk)
