"""Pipecat's side of clients.py. Arguments: the server's URL, a prompt, a 24 kHz PCM file, and the count of replies."""

import loopback  # noqa: F401  # isort: skip

import asyncio
import json
import sys
from pathlib import Path

from loguru import logger
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.workers.runner import WorkerRunner

RATE = 24_000
PACKET = RATE // 50 * 2


class Ear(FrameProcessor):
    def __init__(self) -> None:
        super().__init__()
        self.turns = asyncio.Queue()
        self.reply, self.audio_s = "", 0.0

    async def process_frame(self, frame, direction) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.TTSAudioRawFrame):
            self.audio_s += len(frame.audio) / 2 / frame.sample_rate
        elif isinstance(frame, frames.TTSTextFrame):
            self.reply += frame.text
        elif isinstance(frame, frames.LLMFullResponseEndFrame) and self.reply:
            self.turns.put_nowait({"reply": self.reply, "audio_s": round(self.audio_s, 2)})
            self.reply, self.audio_s = "", 0.0
        await self.push_frame(frame, direction)


async def main(url: str, prompt: str, recording: str, replies: str) -> None:
    address, settings = (
        url.replace("http", "ws", 1),
        OpenAIRealtimeLLMService.Settings(system_instruction="Be helpful."),
    )
    llm = OpenAIRealtimeLLMService(api_key="unused", base_url=f"{address}/v1/realtime", settings=settings)
    ear, errors = Ear(), []
    worker = PipelineWorker(Pipeline([llm, ear]), params=PipelineParams(audio_in_sample_rate=RATE))
    worker.add_event_handler("on_pipeline_error", lambda _, frame: errors.append(frame.error))
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())

    messages = [{"role": "user", "content": prompt}]
    tools = ToolsSchema([FunctionSchema("weather", "The weather.", {}, [])])
    await worker.queue_frame(frames.LLMContextFrame(LLMContext(messages, tools)))
    turns = [await asyncio.wait_for(ear.turns.get(), 60) for _ in range(int(replies) - 1)]
    pcm = Path(recording).read_bytes()
    for start in range(0, len(pcm), PACKET):
        await worker.queue_frame(frames.InputAudioRawFrame(pcm[start : start + PACKET], RATE, 1))
        await asyncio.sleep(0.02)
    turns.append(await asyncio.wait_for(ear.turns.get(), 60))
    await runner.cancel()
    await running
    print(json.dumps([turn | {"errors": errors} for turn in turns]))


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    asyncio.run(main(*sys.argv[1:]))
