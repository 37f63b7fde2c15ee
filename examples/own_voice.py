"""A voice from one function: this one hums each word. From this folder: --voice own_voice:humming"""

from collections.abc import AsyncIterator

import anyio
import numpy as np

from firstword.agent import Agent
from firstword.pipeline.contracts import Samples
from firstword.tts import FunctionVoice

RATE = 16_000


async def hum(text: str) -> AsyncIterator[Samples]:
    for word in text.split():
        time = np.arange(len(word) * RATE // 15) / RATE
        yield (0.3 * np.sin(2 * np.pi * 220 * time) * np.hanning(len(time))).astype(np.float32)


humming = FunctionVoice(hum, RATE)


async def main() -> None:
    async with Agent(llm=False, voice=humming) as agent:
        turn = await agent.say("It costs $3.50.")
        print(turn.waits, turn.heard)


if __name__ == "__main__":
    anyio.run(main)
