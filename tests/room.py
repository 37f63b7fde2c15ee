"""`firstword talk` in a room made of PulseAudio devices: its microphone hears a user, and an echo of its speaker.

The microphone is fed one sample for each that the speaker plays, so all times are seconds of the speaker's recording.
"""

import contextlib
import json
import subprocess
import threading
from pathlib import Path

import numpy as np
import soxr

from tests.speaking import RATE
from tests.system import CARD_RATE, COMMAND, running, sound_card, until

AUDIBLE = 0.01
HISS = 3e-4


class Room:
    def __init__(self, card, pipe, echo_db, echo_s):
        self.card, self.turns, self.process = card, [], None
        self._pipe, self._gain = pipe, 10 ** (echo_db / 20)
        self._on_its_way = np.zeros(round(echo_s * CARD_RATE), np.float32)
        self._speech = (0, np.zeros(0, np.float32))
        self._count = 0
        self._noise = np.random.default_rng(0)

    @property
    def now(self):
        return self._count / CARD_RATE

    def wait(self, seconds):
        end = self.now + seconds
        until(lambda: self.now >= end)

    def say(self, samples):
        """Return, once it has been said, when it began."""
        start = self._count + CARD_RATE // 20
        self._speech = (start, soxr.resample(samples, RATE, CARD_RATE))
        self.wait(0.05 + len(samples) / RATE)
        return start / CARD_RATE

    def played(self, start, end):
        return self.card.audio[round(start * CARD_RATE) : round(end * CARD_RATE)]

    def sounding(self, start, end):
        """The times of the speaker's audible samples."""
        return start + np.flatnonzero(np.abs(self.played(start, end)) > AUDIBLE) / CARD_RATE

    def next_sound(self):
        start = self.now
        until(lambda: self.wait(0.1) or len(self.sounding(start, self.now)))
        return self.sounding(start, self.now)[0]

    def turn(self, number):
        until(lambda: len(self.turns) > number)
        return self.turns[number]

    def pactl(self, *arguments):
        return subprocess.run(["pactl", *arguments], env=self.card.env, capture_output=True, text=True).stdout

    def _carry(self, block, count):
        self._on_its_way = np.concatenate([self._on_its_way, block])
        heard = self._on_its_way[: len(block)] * self._gain + self._noise.normal(0, HISS, len(block))
        self._on_its_way, self._count = self._on_its_way[len(block) :], count
        start, speech = self._speech
        said = speech[max(0, count - len(block) - start) : max(0, count - start)]
        offset = max(0, start - count + len(block))
        heard[offset : offset + len(said)] += said
        with contextlib.suppress(OSError):  # the test is over
            self._pipe.write(heard.astype("<f4").tobytes())

    def _read_turns(self):
        with contextlib.suppress(ValueError):  # the pipe is closed at the end of the test
            for line in self.process.stdout:
                self.turns.append(json.loads(line))


@contextlib.contextmanager
def talking(*flags, echo_db=-np.inf, echo_s=0.0):
    with sound_card() as card, contextlib.ExitStack() as stack:
        path = Path(card.env["PULSE_RUNTIME_PATH"], "microphone")
        module = f"module-pipe-source source_name=mic file={path} format=float32le rate={CARD_RATE} channels=1"
        # Otherwise the microphone would become the default, and the speaker's recorder would be moved to it.
        for command in ("set-default-source card.monitor", f"load-module {module}"):
            subprocess.run(["pactl", *command.split()], env=card.env, check=True, capture_output=True)
        card.env["PULSE_SOURCE"] = "mic"
        # The microphone takes in nothing unless someone is recording it.
        stack.enter_context(running(["parec", "--latency-msec=50"], env=card.env, stdout=subprocess.DEVNULL))
        room = Room(card, stack.enter_context(path.open("wb", buffering=0)), echo_db, echo_s)
        card.listener = room._carry
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        room.process = stack.enter_context(running([*COMMAND, "talk", "--json", *flags], env=card.env, **pipes))
        threading.Thread(target=room._read_turns, daemon=True).start()

        def listening():
            assert room.process.poll() is None, room.process.stderr.read()
            room.wait(0.2)
            return room.pactl("list", "short", "sink-inputs") and "16000Hz" in room.pactl("list", "source-outputs")

        until(listening, 240)
        room.wait(0.3)
        yield room
