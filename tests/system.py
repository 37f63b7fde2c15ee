"""Real system parts for tests: a PortAudio device that can be recorded, and the command itself."""

import contextlib
import ctypes.util
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest

COMMAND = [sys.executable, "-P", "-m", "firstword.agent.cli"]
CARD_RATE = 48_000


def require(present, reason):
    """Skips for users who lack a system package. CI installs them all, so there it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def firstword(*arguments, **options):
    options.setdefault("input", "")
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)


def without_devices(folder):
    """An environment in which PortAudio cannot be found, so that a test never sounds through a user's speakers."""
    hook = Path(folder, "no-portaudio")
    hook.mkdir(exist_ok=True)
    (hook / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(hook), os.environ.get("PYTHONPATH")]))}


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class SoundCard:
    """`env` makes a PulseAudio null sink the default device; `audio` is all that it has played."""

    def __init__(self, env, server):
        self.env, self.server, self._blocks = env, server, []
        self.listener = None
        """Gets each block as it is played, and how many samples there have been."""

    @property
    def audio(self):
        return np.frombuffer(b"".join(self._blocks), np.float32)

    def _record(self, stream):
        with contextlib.suppress(ValueError):  # the pipe is closed at the end of the test
            while block := stream.read(960):
                self._blocks.append(block)
                if self.listener:
                    self.listener(np.frombuffer(block, np.float32), len(self._blocks) * 240)


@contextlib.contextmanager
def sound_card():
    require(
        shutil.which("pulseaudio") and shutil.which("parec") and ctypes.util.find_library("portaudio"),
        "needs Debian's pulseaudio, pulseaudio-utils, libportaudio2 and libasound2-plugins",
    )
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        env = os.environ | {"PULSE_RUNTIME_PATH": folder, "PULSE_SERVER": f"unix:{socket}"}
        server = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1"]
        server += ["-L", f"module-null-sink sink_name=card rate={CARD_RATE} channels=1 norewinds=1"]
        server += ["-L", f"module-native-protocol-unix socket={socket} auth-anonymous=1"]
        capture = f"parec -d card.monitor --raw --format=float32le --rate={CARD_RATE} --channels=1 --latency-msec=5"
        with running(server, env=env, stderr=subprocess.DEVNULL) as pulse:
            until(lambda: subprocess.run(["pactl", "info"], env=env, capture_output=True).returncode == 0)
            with running(capture.split(), env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
                card = SoundCard(env, pulse)
                threading.Thread(target=card._record, args=(recorder.stdout,), daemon=True).start()
                until(lambda: len(card.audio))
                yield card
