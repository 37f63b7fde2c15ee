"""RealtimeTTS with an in-process Piper engine (its own PiperEngine starts a process for each sentence).

It has no LLM client or history, so those are ours. It plays muted, and on_audio_chunk blocks like the
device write that it stands in for.

default  play_async() with nothing changed
tuned    settings only: a first fragment of any length, forced after four words
eager    the same, forced after two words
"""

import harness  # isort: skip

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import pyaudio
import voice_log
from early_cut import FIRST_CHUNK_WORDS
from openai import OpenAI
from piper import PiperVoice
from RealtimeTTS import BaseEngine, TextToAudioStream
from speaker import RATE

TUNED = {
    "minimum_first_fragment_length": 1,
    "minimum_sentence_length": 1,
    "force_first_fragment_after_words": FIRST_CHUNK_WORDS,
}
MODES = {"default": {}, "tuned": TUNED, "eager": TUNED | {"force_first_fragment_after_words": 2}}


class InProcessPiper(BaseEngine):
    def __init__(self, voice: PiperVoice) -> None:
        self.voice = voice

    def post_init(self) -> None:
        self.engine_name = "piper-in-process"

    def get_stream_info(self) -> tuple[int, int, int]:
        return pyaudio.paInt16, 1, RATE

    def synthesize(self, text: str, sentence_count: int = 0) -> bool:
        super().synthesize(text, sentence_count)
        for chunk in self.voice.synthesize(text):
            if self.stop_synthesis_event.is_set():
                break
            self.queue.put(chunk.audio_int16_bytes)
        return True


@asynccontextmanager
async def open_system(setup: harness.Setup) -> AsyncIterator[harness.Controls]:
    client = OpenAI(base_url=setup.llm_url, api_key="unused")
    stream = TextToAudioStream(InProcessPiper(PiperVoice.load(setup.voice)), muted=True)
    messages: list[dict[str, str]] = []

    def tokens() -> Iterator[str]:
        # The SDK walks `messages` before it sends them, but not `extra_body`. firstword avoids that cost,
        # and RealtimeTTS should not pay it for a client that is ours.
        body = {"messages": messages}
        with client.chat.completions.create(model="paced", messages=[], extra_body=body, stream=True) as reply:
            for chunk in reply:
                yield chunk.choices[0].delta.content or ""

    async def submit(prompt: str) -> None:
        messages.append({"role": "user", "content": prompt})
        stream.feed(tokens())
        stream.play_async(on_audio_chunk=lambda pcm: time.sleep(setup.speaker.write(pcm)), **MODES[setup.mode])

    async def interrupt() -> None:
        messages.append({"role": "assistant", "content": stream.text()})
        await asyncio.to_thread(stream.stop)
        setup.speaker.clear()

    try:
        yield harness.Controls(submit, interrupt)
    finally:
        stream.stop()


if __name__ == "__main__":
    voice_log.watch_piper_tts()
    harness.main(open_system, list(MODES), "realtimetts")
