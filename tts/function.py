"""A voice made from one function."""

from collections.abc import AsyncIterable, Callable
from dataclasses import KW_ONLY, dataclass

import anyio

from firstword.pipeline.contracts import Accepts, Phrase, Samples, Speech
from firstword.pipeline.errors import FirstwordError, contained
from firstword.pipeline.streams import closing
from firstword.pipeline.trace import stage
from firstword.tts.timing import CHARACTERS_A_SECOND, shared


@dataclass
class FunctionVoice:
    """Calls `synthesize(text)` for each phrase. It yields float32 samples, or 16-bit PCM in pieces of any length.

    It gives no word times, so each phrase's time is shared among its words by their length.
    """

    synthesize: Callable[[str], AsyncIterable[bytes | Samples]]
    sample_rate: int
    _: KW_ONLY
    language: str = "en"
    accepts: Accepts = "phrases"
    longest_phrase: int = 300

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        async for phrase in phrases:
            began = speech.duration
            try:
                with contained():
                    await self._say(phrase.text, speech)
            except anyio.get_cancelled_exc_class():
                # Cut off, so its full length is unknown: take the longer of the audio so far and ordinary speech.
                usual = len(phrase.text) / CHARACTERS_A_SECOND
                speech.place(list(shared(phrase.words, began, max(speech.duration, began + usual))))
                raise
            if speech.duration == began:
                raise FirstwordError("it gave no audio for a phrase")
            speech.place(list(shared(phrase.words, began, speech.duration)))

    async def _say(self, text: str, speech: Speech) -> None:
        from firstword.pipeline.audio.pcm import PcmDecoder  # choosing a voice need not load numpy

        decoder = PcmDecoder()
        async with closing(aiter(self.synthesize(text))) as pieces:
            while True:
                with stage("tts"):
                    piece = await anext(pieces, None)
                if piece is None:
                    return
                await speech.play(decoder.decode(piece) if isinstance(piece, bytes | bytearray) else piece)
