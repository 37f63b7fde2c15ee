"""Any Wyoming transcription server, such as wyoming-faster-whisper."""

from contextlib import suppress

import anyio

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.agent.hearing.transcribers.pieces import pieces
from firstword.agent.hearing.transcribers.uploading import LONGEST_PIECE_S, PATIENCE_A_SECOND, PATIENCE_S, SHORTEST_S
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.contracts import Samples
from firstword.pipeline.net import Service
from firstword.pipeline.net.wyoming import (
    GONE,
    Event,
    answer_from,
    audio_chunks,
    audio_start,
    checked_address,
    connected,
)

USUAL_PORT = 10300


class WyomingTranscriber:
    """`spec` is `wyoming://HOST:PORT`, with `#MODEL` after it to name one.

    Each utterance has a connection of its own, since the usual servers hang up after a transcript.
    """

    def __init__(self, spec: str, language: str) -> None:
        url, _, model = spec.partition("#")
        self._request = {"language": language.partition("-")[0].lower()} | ({"name": model} if model else {})
        self._service = Service(
            name="the Wyoming server",
            kind="transcriber",
            base_url=checked_address(url, "the transcriber's address", USUAL_PORT),
            if_not_found="check that the port is that of a Wyoming speech-to-text server",
            if_rejected="check the language, the model and that server's log",
        )

    async def __call__(self, samples: Samples, /) -> str:
        parts = [piece for piece in pieces(samples, LONGEST_PIECE_S) if len(piece) >= SHORTEST_S * SAMPLE_RATE]
        return " ".join(filter(None, [await self._transcribe(piece) for piece in parts]))

    async def _transcribe(self, samples: Samples) -> str:
        patience = PATIENCE_S + PATIENCE_A_SECOND * len(samples) / SAMPLE_RATE
        with anyio.move_on_after(patience):
            async with connected(self._service) as peer:
                audio = [audio_start(SAMPLE_RATE), *audio_chunks(to_pcm(samples), SAMPLE_RATE), Event("audio-stop")]
                with suppress(*GONE):  # a server that hangs up early may have said why
                    await peer.send(Event("transcribe", self._request), *audio)
                while (event := await answer_from(peer, self._service)).type != "transcript":
                    pass
                return event.get("text", str).strip()
        raise self._service.failure(f"did not answer in {patience:.0f} s", self._service.if_not_found)
