"""LiveKit's side of clients.py. Arguments: the server's URL, a prompt, a 24 kHz PCM file, and the count of replies."""

import loopback  # noqa: F401  # isort: skip

import asyncio
import json
import sys
from pathlib import Path

import aiohttp
from livekit import rtc
from livekit.agents.llm import ChatContext, function_tool
from livekit.plugins import openai

RATE = 24_000
PACKET = RATE // 50 * 2


@function_tool
async def weather() -> str:
    """The weather."""
    return "Sun."


async def heard(generation) -> dict:
    reply, audio_s = "", 0.0
    async for message in generation.message_stream:
        reply += "".join([text async for text in message.text_stream])
        audio_s += sum([frame.duration async for frame in message.audio_stream])
    return {"reply": reply, "audio_s": round(audio_s, 2)}


async def main(url: str, prompt: str, recording: str, replies: str) -> None:
    async with aiohttp.ClientSession() as http, asyncio.timeout(120):
        session = openai.realtime.RealtimeModel(base_url=f"{url}/v1", api_key="unused", http_session=http).session()
        generations, errors = asyncio.Queue(), []
        session.on("error", lambda error: errors.append(str(error)))
        session.on("generation_created", lambda made: made.user_initiated or generations.put_nowait(made))

        context = ChatContext()
        context.add_message(role="user", content=prompt)
        await session.update_instructions("Be helpful.")
        await session.update_tools([weather])
        await session.update_chat_ctx(context)
        answer = session.generate_reply()  # at once, so during any greeting
        turns = [await heard(await generations.get()) for _ in range(int(replies) - 2)]
        turns.append(await heard(await answer))
        pcm = Path(recording).read_bytes()
        for start in range(0, len(pcm) - PACKET, PACKET):
            session.push_audio(rtc.AudioFrame(pcm[start : start + PACKET], RATE, 1, PACKET // 2))
            await asyncio.sleep(0.02)
        turns.append(await heard(await generations.get()))
        await session.aclose()
    print(json.dumps([turn | {"errors": errors} for turn in turns]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
