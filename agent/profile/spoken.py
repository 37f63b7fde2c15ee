"""Recordings as prompts."""

from pathlib import Path

from firstword.agent.hearing import SoundFile
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import Turn

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg")


def recordings(path: Path) -> list[SoundFile]:
    return [SoundFile(found) for found in sound_files(path)]


def sound_files(path: Path) -> list[Path]:
    """The recording that `path` is, or those in the folder that it is. Empty if it is any other file."""
    path = path.expanduser()
    paths = sorted(found for found in path.iterdir() if found.name[0] != ".") if path.is_dir() else [path]
    files = [found for found in paths if found.suffix.lower() in SUFFIXES]
    if path.is_dir() and not files:
        raise FirstwordError(f"the folder {path} holds no WAV, FLAC, MP3 or Ogg file; give --prompts another")
    return files


def last_turn(turns: list[Turn], recording: SoundFile) -> Turn:
    """A recording with a long pause in it gives several turns, and only the last answers its end."""
    return turns[-1] if turns else Turn(error=f"no speech was found in {recording.path.name}")
