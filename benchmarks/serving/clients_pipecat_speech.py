"""The side of clients.py that runs Pipecat's speech service. Arguments: the server's URL, and sentences."""

import loopback  # noqa: F401  # isort: skip

import asyncio
import json
import sys

from loguru import logger
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.tts import OpenAIRealtimeTTSService
from pipecat.workers.runner import WorkerRunner


class Speech(OpenAIRealtimeTTSService):
    """It also keeps what the server says that it has spoken."""

    async def _handle_response_done(self, event: dict) -> None:
        if event["response"]["metadata"]:
            self.said.append(event["response"]["output"][0]["content"][0]["transcript"])
        await super()._handle_response_done(event)


class Ear(FrameProcessor):
    def __init__(self) -> None:
        super().__init__()
        self.lengths, self.audio_s = asyncio.Queue(), 0.0

    async def process_frame(self, frame, direction) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.TTSAudioRawFrame):
            self.audio_s += len(frame.audio) / 2 / frame.sample_rate
        elif isinstance(frame, frames.TTSStoppedFrame):
            self.lengths.put_nowait(round(self.audio_s, 2))
            self.audio_s = 0.0
        await self.push_frame(frame, direction)


async def main(url: str, *sentences: str) -> None:
    speech = Speech(api_key="unused", base_url=f"{url.replace('http', 'ws', 1)}/v1/realtime")
    speech.said, ear, errors = [], Ear(), []
    worker = PipelineWorker(Pipeline([speech, ear]), params=PipelineParams(audio_out_sample_rate=24_000))
    worker.add_event_handler("on_pipeline_error", lambda _, frame: errors.append(frame.error))
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())

    await worker.queue_frames([frames.TTSSpeakFrame(sentence) for sentence in sentences])
    lengths = [await asyncio.wait_for(ear.lengths.get(), 60) for _ in sentences]
    await runner.cancel()
    await running
    turns = zip(speech.said, lengths, strict=True)
    print(json.dumps([{"reply": reply, "audio_s": audio_s, "errors": errors} for reply, audio_s in turns]))


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    asyncio.run(main(*sys.argv[1:]))
