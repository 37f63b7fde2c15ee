"""A real Pipecat pipeline, with its own detector, turn-taking, OpenAI service and sentence buffering."""

import stage  # isort: skip

import asyncio
import sys

from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.settings import STTSettings, TTSSettings
from pipecat.services.stt_service import SegmentedSTTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from firstword.pipeline.trace.pipecat import TraceObserver


class Input(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


class Output(BaseOutputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def process_frame(self, frame, direction):
        if isinstance(frame, frames.TTSAudioRawFrame):
            await asyncio.sleep(stage.planted.pop("playback", 0))
        await super().process_frame(frame, direction)

    async def write_audio_frame(self, frame):
        await asyncio.sleep(stage.speaker.write(frame.audio) - 0.05)
        return True


class Transcriber(SegmentedSTTService):
    async def run_stt(self, audio):
        await stage.delay("transcribe")
        yield frames.TranscriptionFrame(stage.PROMPT, "", "")


class TurnEnd(SpeechTimeoutUserTurnStopStrategy):
    async def report_user_turn_stopped(self, *arguments, **keywords):
        await stage.delay("endpoint")
        await super().report_user_turn_stopped(*arguments, **keywords)


class Retrieval(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMContextFrame):
            await stage.delay("context")
        await self.push_frame(frame, direction)


class Voice(TTSService):
    async def run_tts(self, text, context_id):
        await stage.delay("tts")
        yield frames.TTSAudioRawFrame(stage.sound(text), stage.RATE, 1, context_id=context_id)


async def main():
    params = TransportParams(audio_in_enabled=True, audio_out_enabled=True)
    turns = UserTurnStrategies(stop=[TurnEnd(user_speech_timeout=0)])
    listening = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=turns)
    user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=listening)
    llm = OpenAILLMService(base_url=stage.PLAN["llm_url"], api_key="key", settings=OpenAILLMService.Settings(model="m"))
    voice = Voice(
        push_start_frame=True, push_stop_frames=True, settings=TTSSettings(model=None, voice=None, language=None)
    )

    async def look_up(call):
        if stage.planted.get("holding"):
            await voice.queue_frame(frames.TTSSpeakFrame("One moment."))
        await stage.delay("tool")
        await call.result_callback("open")

    llm.register_function("look_up", look_up)
    source, transcriber = Input(params), Transcriber(settings=STTSettings(model=None, language=None))
    worker = PipelineWorker(
        Pipeline([source, transcriber, user, Retrieval(), llm, voice, Output(params), assistant]),
        params=PipelineParams(audio_in_sample_rate=stage.RATE, audio_out_sample_rate=stage.RATE),
        observers=[TraceObserver(stage.PLAN["trace"])] if stage.PLAN["trace"] else [],
    )

    async def listen():
        while True:
            await source.push_audio_frame(frames.InputAudioRawFrame(await stage.microphone.read(), stage.RATE, 1))

    async def type_prompt(text):
        await worker.queue_frame(frames.LLMMessagesAppendFrame([{"role": "user", "content": text}], run_llm=True))

    started, runner = asyncio.Event(), WorkerRunner(handle_sigint=False)
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await asyncio.wait_for(started.wait(), 60)
    listening = asyncio.create_task(listen())
    await asyncio.sleep(0.5)
    await stage.converse(type_prompt)
    listening.cancel()
    await runner.cancel()
    await running


logger.remove()
logger.add(sys.stderr, level="WARNING")
asyncio.run(main())
