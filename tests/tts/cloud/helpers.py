import anyio
import pytest

from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.errors import FirstwordError
from firstword.tts.conformance import Collector, phrase, speak
from tests.agent.hearing.transcribers.servers import KEY
from tests.tts.cloud.servers import RATE, pcm_of
from tests.tts.cloud.vendors import SERVERS

SENTENCE = "A storm closed the northern mountain pass today."


def kinds(*names):
    return pytest.mark.parametrize("kind", names or SERVERS)


async def until(condition):
    with anyio.fail_after(30):
        while not condition():  # noqa: ASYNC110 - the server is on another thread
            await anyio.sleep(0.002)


async def says(voice, *texts):
    """Whether the audio is exactly that of these sentences."""
    speech = await speak(voice, [phrase(text) for text in texts])
    return to_pcm(speech.audio) == pcm_of(" ".join(texts))


async def failure(voice, into=None):
    """The message with which a sentence fails: one short line, with a fix and without the key."""
    with pytest.raises(FirstwordError) as caught:
        await speak(voice, [phrase(SENTENCE)], into or Collector(RATE))
    message = str(caught.value)
    assert message.isprintable() and "; " in message and len(message) < 400 and KEY not in message
    return message
