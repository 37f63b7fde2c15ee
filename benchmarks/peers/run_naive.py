"""No framework: wait for the whole reply, synthesise all of it, then play."""

import harness  # isort: skip

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import voice_log
from openai import AsyncOpenAI
from piper import PiperVoice


@asynccontextmanager
async def open_system(setup: harness.Setup) -> AsyncIterator[harness.Controls]:
    client = AsyncOpenAI(base_url=setup.llm_url, api_key="unused")
    voice = PiperVoice.load(setup.voice)
    messages: list[dict[str, str]] = []

    async def submit(prompt: str) -> None:
        messages.append({"role": "user", "content": prompt})
        stream = await client.chat.completions.create(model="paced", messages=messages, stream=True)
        reply = "".join([chunk.choices[0].delta.content or "" async for chunk in stream])
        messages.append({"role": "assistant", "content": reply})
        pcm = await asyncio.to_thread(lambda: b"".join(chunk.audio_int16_bytes for chunk in voice.synthesize(reply)))
        setup.speaker.write(pcm)

    async def interrupt() -> None:
        setup.speaker.clear()

    async with client:
        yield harness.Controls(submit, interrupt)


if __name__ == "__main__":
    voice_log.watch_piper_tts()
    harness.main(open_system, ["default"], "piper-tts")
