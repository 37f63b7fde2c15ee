"""Kokoro's graphs, with one voice. Every method blocks, so it belongs on a worker thread."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.inference.sessions import Session, device_of, in_precision, open_session, run_in_place
from firstword.tts.kokoro import files
from firstword.tts.kokoro.margins import DECODER_MARGIN, SOURCE_MARGIN
from firstword.tts.kokoro.sounds import respelled
from firstword.tts.kokoro.source import FFT_HOP, SAMPLE_RATE, HarmonicSource
from firstword.tts.phonemes import MARKS, phonemize
from firstword.tts.windowed import Encoding, Frames, Manner, steady_end

HOP = 600
STEPS = HOP // FFT_HOP  # of the source's spectrum, in a frame
MOST_IDS = 510
EARLY_FRAMES = 3  # its sound runs this far ahead of its durations
LEAD_FRAMES = 6  # kept of the 300 ms of silence before a sentence
CLAUSE_PAUSE_FRAMES, SENTENCE_PAUSE_FRAMES = 4, 13
PITCH_GLIDE = 16  # half frames, over which the pitch after a join comes to its own course
VOICED_HZ = 50
# The channels of a latent frame. Pitch and energy have two values to a frame.
TEXT, PITCH, ENERGY = slice(0, 512), slice(512, 514), slice(514, 516)

# It says the last words that it is given as an ending, so an open sentence gets one that is never played.
FILLER = " ɪn ðə wˈɜɹld."
# "Thanks for calling, I can help you with that order right away. Would you like a large coffee, or just some juice?"
TYPICAL = (
    "θˈæŋks fɔɹ kˈɔlɪŋ, I kæn hˈɛlp ju wɪð ðæt ˈɔɹdəɹ ɹˈIt əwˈA. wʊd ju lˈIk ɐ lˈɑɹʤ kˈɔfi, ɔɹ ʤˈʌst sˌʌm fɹˈɛʃ ʤˈus?"
)


class Window(NamedTuple):
    features: Any
    """The decoder's output, which stays on the device."""
    source: NDArray[np.float32]
    frames: int


class Model:
    sample_rate, hop = SAMPLE_RATE, HOP
    gain = 1.6  # about as loud as the Piper voices
    overhead = 5
    most_phonemes = MOST_IDS - len(FILLER)

    def __init__(self, voice: str, language: str) -> None:
        self._language = language
        self._styles = files.styles(voice)  # first, so that a wrong name costs no large download
        folder = files.prepared()
        try:
            settings = json.loads((folder / "settings.json").read_bytes())
            self._ids: dict[str, int] = settings["ids"]
            self._source = HarmonicSource(np.array(settings["weights"]), settings["bias"])
        except (OSError, ValueError, KeyError) as error:
            raise cache.damaged(folder, error) from error
        self._encoder = open_session(folder / "encoder.onnx")  # durations are rounded, so they need every bit
        norms = self._norms(voice, folder)
        self._decoder = open_session(in_precision(folder / "decoder.onnx"))
        self._generator = open_session(in_precision(folder / "generator.onnx", suits_int8=False))  # it would be slower
        self._decoder_norms, self._generator_norms = (_taken(each, norms) for each in (self._decoder, self._generator))
        self.steady = device_of(self._generator) != "cpu"

    def sounds(self, words: Sequence[str]) -> list[str]:
        return [respelled(each, self._language) for each in phonemize(words, self._language)]

    def sample(self) -> list[str]:
        return [f"{word} " for word in TYPICAL.split()]

    def encode(self, sounds: Sequence[str], manner: Manner, *, final: bool = True) -> Encoding:
        ids, firsts, lasts = self._spell([*sounds] if final else [*sounds[:-1], sounds[-1].rstrip(), FILLER])
        firsts, lasts = firsts[: len(sounds)], lasts[: len(sounds)]
        if firsts == lasts:
            raise FirstwordError("Kokoro has no sounds for this text; choose a voice of its language")
        durations, text, pitch, energy = self._encoder.run(None, self._encoder_inputs(ids, manner.speed))
        latents = np.concatenate([text, *(each.reshape(1, -1, 2).transpose(0, 2, 1) for each in (pitch, energy))], 1)
        frames = np.concatenate([[0], durations.ravel().cumsum()]).astype(int)
        dropped = max(0, int(frames[1]) - LEAD_FRAMES)
        heard_at = np.maximum(frames - EARLY_FRAMES - dropped, 0).tolist()
        pause = CLAUSE_PAUSE_FRAMES if sounds[-1].rstrip()[-1:] in ",;:" else SENTENCE_PAUSE_FRAMES
        end = frames[lasts[-1]] + round(pause / manner.speed) if final else None
        starts, ends = [0, *(heard_at[first] for first in firsts[1:])], [heard_at[last] for last in lasts]
        first_phoneme = "".join(sounds).lstrip("ˈˌ")[:1].lower()
        return Encoding(latents[..., dropped:end], starts, ends, int(frames[1]) - dropped, first_phoneme)

    def smoothed(self, replaced: Frames, fresh: Frames) -> Frames:
        """Two encodings can differ by a semitone or two, which would be heard as a step in a vowel."""
        if not (replaced.size and fresh.size):
            return fresh
        pitch, was = _curve(fresh, PITCH).copy(), float(replaced[0, PITCH.start, 0])
        if min(was, pitch[0]) < VOICED_HZ:
            return fresh
        pitch[:PITCH_GLIDE] *= (was / pitch[0]) ** np.linspace(1, 0, PITCH_GLIDE)[: len(pitch)]
        fresh = fresh.copy()
        fresh[0, PITCH] = pitch.reshape(-1, 2).T
        return fresh

    def flow(self, latents: Frames, start: int, end: int) -> Window:
        frames, end = end - start, steady_end(start, end) if self.steady else end
        low, high, pitch = start - DECODER_MARGIN, end + DECODER_MARGIN, _curve(latents, PITCH)
        inputs = {
            "text": _between(latents[0, TEXT], low, high),
            "pitch": _between(pitch[None], 2 * low - 1, 2 * high + 1),
            "energy": _between(_curve(latents, ENERGY)[None], 2 * low - 1, 2 * high + 1),
        }
        features = run_in_place(self._decoder, inputs | self._decoder_norms, self._generator)
        source = self._source.spectrum(pitch, start * STEPS - SOURCE_MARGIN, end * STEPS + SOURCE_MARGIN)
        return Window(features, source[None, :, None], frames)

    def vocode(self, window: Window) -> Samples:
        inputs = {"features": window.features, "source": window.source}
        audio: Samples = self._generator.run(None, inputs | self._generator_norms)[0].ravel()[: window.frames * HOP]
        if not np.isfinite(audio).all():
            raise FirstwordError("Kokoro gave samples that are not numbers; check its voice file, or try --device cpu")
        return audio

    def _spell(self, sounds: Sequence[str]) -> tuple[list[int], list[int], list[int]]:
        """The ids, where each word starts in them, and where its sounds end, before any mark."""
        ids, firsts, lasts = [0], [], []
        for word in sounds:
            known = "".join(sound for sound in word if sound in self._ids)[: MOST_IDS + 1 - len(ids)]
            firsts.append(len(ids))
            lasts.append(len(ids) + len(known.rstrip(f"{MARKS} ")))
            ids += [self._ids[sound] for sound in known]
        return [*ids, 0], firsts, lasts

    def _encoder_inputs(self, ids: list[int], speed: float) -> dict[str, Any]:
        style = self._styles[min(len(ids) - 3, len(self._styles) - 1)]
        return {"input_ids": np.array([ids], np.int64), "style": style, "speed": np.array([speed], np.float32)}

    def _norms(self, voice: str, graphs: Path) -> dict[str, NDArray[np.float32]]:
        """What the instance norms come to when this voice says a typical text. They are kept for every other text."""

        def measure(folder: Path) -> None:
            inputs = self._encoder_inputs(self._spell([TYPICAL])[0], 1.0)
            _, text, pitch, energy = self._encoder.run(None, inputs)
            source = self._source.spectrum(pitch.ravel(), 0, text.shape[-1] * STEPS + 1)[None]
            with placed("cpu"):
                whole = open_session(graphs / "norms.onnx")
            frames = {"text": text, "pitch": pitch, "energy": energy, "source": source, "style": inputs["style"]}
            found = zip(whole.get_outputs(), whole.run(None, frames), strict=True)
            np.savez(folder / "norms.npz", **{output.name: values.ravel() for output, values in found})

        folder = cache.built(files.voice_entry(voice, self._styles), measure)
        try:
            with np.load(folder / "norms.npz") as stored:
                return dict(stored)
        except Exception as error:  # those of the zip format share no base with numpy's
            raise cache.damaged(folder, error) from error


def _taken(session: Session, values: dict[str, Any]) -> dict[str, Any]:
    return {each.name: values[each.name] for each in session.get_inputs() if each.name in values}


def _curve(latents: Frames, channels: slice) -> NDArray[np.float32]:
    return latents[0, channels].T.ravel()


def _between(rows: NDArray[np.float32], start: int, end: int) -> NDArray[np.float32]:
    """Shaped for a graph. Past either end, the silence there goes on."""
    return np.take(rows, np.arange(start, end), axis=1, mode="clip")[None, :, None]
