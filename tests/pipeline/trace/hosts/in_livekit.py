"""A real LiveKit session without a room, with its own detector, turn-taking, OpenAI plugin and sentence buffering."""

import stage  # isort: skip

import asyncio
import time

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, function_tool, stt, tts
from livekit.agents.voice import TranscriptSynchronizer, io
from livekit.plugins import openai

from firstword.pipeline.trace.livekit import observe

ENDPOINT_S = 0.3


class Input(io.AudioInput):
    async def __anext__(self):
        return rtc.AudioFrame(await stage.microphone.read(), stage.RATE, 1, stage.PACKET)


class Output(io.AudioOutput):
    def __init__(self):
        super().__init__(label="out", capabilities=io.AudioOutputCapabilities(pause=False), sample_rate=stage.RATE)
        self.pushed, self.timer = 0.0, None

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if not self.pushed:
            await stage.delay("playback")
            self.on_playback_started(created_at=time.time())
        stage.speaker.write(frame.data)
        self.pushed += frame.duration

    def flush(self):
        super().flush()
        if self.pushed and not self.timer:
            self.timer = asyncio.get_running_loop().call_at(stage.speaker.ends_at, self.finish, False)

    def clear_buffer(self):
        stage.speaker.ends_at = time.monotonic()
        if self.pushed:
            self.finish(True)

    def finish(self, interrupted):
        if self.timer:
            self.timer.cancel()
        played, self.pushed, self.timer = self.pushed, 0.0, None
        self.on_playback_finished(playback_position=played, interrupted=interrupted)


class Transcriber(stt.STT):
    async def _recognize_impl(self, buffer, **_):
        await stage.delay("transcribe")
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[stt.SpeechData("en", stage.PROMPT)])


class Voice(tts.TTS):
    def synthesize(self, text, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return Speech(tts=self, input_text=text, conn_options=conn_options)


class Speech(tts.ChunkedStream):
    async def _run(self, emitter):
        emitter.initialize(request_id="request", sample_rate=stage.RATE, num_channels=1, mime_type="audio/pcm")
        await stage.delay("tts")
        emitter.push(stage.sound(self.input_text))
        emitter.flush()


class Host(Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        await stage.delay("context")

    @function_tool
    async def look_up(self) -> str:
        """Whether it is open."""
        if stage.planted.get("holding"):
            self.session.say("One moment.")
        await stage.delay("tool")
        return "open"


async def main():
    session = AgentSession(
        stt=Transcriber(capabilities=stt.STTCapabilities(streaming=False, interim_results=False)),
        llm=openai.LLM(model="m", base_url=stage.PLAN["llm_url"], api_key="key"),
        tts=Voice(capabilities=tts.TTSCapabilities(streaming=False), sample_rate=stage.RATE, num_channels=1),
        aec_warmup_duration=None,
        turn_handling={
            "turn_detection": "vad",
            "endpointing": {"min_delay": ENDPOINT_S},
            "interruption": {"mode": "vad", "min_duration": 0.2, "resume_false_interruption": False},
            "preemptive_generation": {"enabled": bool(stage.PLAN.get("speculates"))},
        },
    )
    if stage.PLAN["trace"]:
        observe(session, stage.PLAN["trace"])

    @session.on("user_state_changed")
    def plant_endpoint(event):
        session.update_options(endpointing_opts={"min_delay": ENDPOINT_S + stage.planted.get("endpoint", 0)})

    async def type_prompt(text):
        session.generate_reply(user_input=text)

    # A session in a room has this in front of its output.
    synchronizer = TranscriptSynchronizer(next_in_chain_audio=Output(), next_in_chain_text=None)
    session.input.audio = Input(label="in")
    session.output.audio, session.output.transcription = synchronizer.audio_output, synchronizer.text_output
    await session.start(Host(instructions="Be brief."), record=False)
    await asyncio.sleep(0.5)
    await stage.converse(type_prompt)
    await session.aclose()
    await synchronizer.aclose()


asyncio.run(main())
