"""Pipecat with its own turn-taking (Silero, then Smart Turn after 200 ms), and its first chunk cut after 4 words."""

import harness  # noqa: F401  # isort: skip

import asyncio
from collections.abc import AsyncGenerator

import peer_server
from peer_server import INPUT_RATE, Desk, arguments
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import (
    Frame,
    InputAudioRawFrame,
    InterruptionFrame,
    OutputAudioRawFrame,
    StartFrame,
    TranscriptionFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.processors.aggregators.llm_text_processor import LLMTextProcessor
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.piper.tts import PiperTTSService
from pipecat.services.settings import STTSettings
from pipecat.services.stt_service import SegmentedSTTService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner
from run_pipecat import EarlyFirstChunk, SpeakerTransport
from speaker import RATE, Speaker


class Input(BaseInputTransport):
    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)


class Output(SpeakerTransport):
    desk: Desk

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InterruptionFrame):
            await self.desk.send("input_audio_buffer.speech_started")

    async def write_audio_frame(self, frame: OutputAudioRawFrame) -> bool:
        await self.desk.play(frame.audio)
        return await super().write_audio_frame(frame)


class Transcriber(SegmentedSTTService):
    wants_wav_segments = False

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame, None]:
        if text := await peer_server.transcribe(bytes(audio)):
            yield TranscriptionFrame(text, "", "")


async def open_desk() -> Desk:
    params = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_out_10ms_chunks=1)
    desk, source, context, speaker = Desk(), Input(params), LLMContext(), Speaker()
    output = Output(speaker, params)
    output.desk = desk
    listening = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    user, assistant = LLMContextAggregatorPair(context, user_params=listening)
    voice = PiperTTSService.Settings(voice=arguments.voice.stem)
    stages = [
        source,
        Transcriber(trailing_silence_secs=0, settings=STTSettings(model=None, language=None)),
        user,
        OpenAILLMService(base_url=arguments.llm, api_key="unused", settings=OpenAILLMService.Settings(model="paced")),
        LLMTextProcessor(text_aggregator=EarlyFirstChunk()),
        PiperTTSService(download_dir=arguments.voice.parent, settings=voice),
        output,
        assistant,
    ]
    rates = PipelineParams(audio_in_sample_rate=INPUT_RATE, audio_out_sample_rate=RATE)
    worker, started = PipelineWorker(Pipeline(stages), params=rates, idle_timeout_secs=None), asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())

    @user.event_handler("on_user_turn_stopped")
    async def on_turn(aggregator: object, strategy: object, message: LLMContext) -> None:
        await desk.show(message.content)

    async def start_over() -> None:
        await worker.queue_frame(InterruptionFrame())
        await asyncio.sleep(0.1)
        context.set_messages([])
        speaker.reset()

    desk.hear = lambda pcm: source.push_audio_frame(InputAudioRawFrame(pcm, INPUT_RATE, 1))
    desk.start_over, runner = start_over, WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    desk.running = asyncio.create_task(runner.run())
    await started.wait()
    return desk


if __name__ == "__main__":
    peer_server.main(open_desk)
