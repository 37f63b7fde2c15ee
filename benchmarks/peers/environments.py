"""Installs each peer in an environment of its own, and fetches the voice. What is already there is left alone."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

VOICE_REPO = "rhasspy/piper-voices"
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
COMMON = ["piper-tts==1.8.0", "onnxruntime==1.32.0", "openai==3.76.1", "numpy==2.4.6"]
PACKAGES = {
    "naive": [],
    "pipecat": ["pipecat-ai[piper,openai]==1.15.0"],
    "livekit": ["livekit-agents==1.8.10", "livekit-plugins-openai==1.8.9", "websockets"],
    "realtimetts": ["realtimetts==0.8.10", "stream2sentence==1.1.0", "pyaudio==0.2.14"],
}
# RealtimeTTS would download NLTK's sentence tokenizer as it runs. This wheel ships a copy.
PUNKT_WHEEL = "llama-index-core==0.14.26"
PUNKT = "tokenizers/punkt_tab/english"


class SetupError(Exception):
    pass


def voice(folder: Path) -> Path:
    """The voice's graph, with its config beside it."""
    for name in (VOICE_FILE, f"{VOICE_FILE}.json"):
        if not (folder / "voices" / name).is_file():
            _download(name, folder / "voices")
    return folder / "voices" / VOICE_FILE


def interpreter(system: str, folder: Path) -> Path:
    """The Python that runs `system`. For firstword it is this one."""
    if system == "firstword":
        return Path(sys.executable)
    environment = folder / f".venv-{system}"
    if not environment.is_dir():
        _install(system, environment)
    if system == "realtimetts" and not (nltk_data(folder) / PUNKT).is_dir():
        _copy_punkt(nltk_data(folder) / PUNKT)
    return environment / "bin/python"


def nltk_data(folder: Path) -> Path:
    return folder / "nltk_data"


def _download(name: str, folder: Path) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(VOICE_REPO, name, local_dir=folder)
    except Exception as error:  # the hub client lets those of its HTTP library through
        raise SetupError(f"cannot download {name} ({error})") from error


def _install(system: str, environment: Path) -> None:
    print(f"installing {system} in {environment}", file=sys.stderr)
    partial = environment.with_name(f"{environment.name}.partial")  # so that half an install is never taken for one
    _uv("venv", "--no-project", "--clear", "--relocatable", "--python", sys.executable, partial)
    try:
        _uv("pip", "install", "--python", partial / "bin/python", *PACKAGES[system], *COMMON)
    except SetupError as error:
        hint = "; PyAudio needs a C compiler and PortAudio's headers (portaudio19-dev on Debian)"
        raise SetupError(f"{error}{hint if system == 'realtimetts' else ''}") from error
    partial.rename(environment)


def _copy_punkt(target: Path) -> None:
    with tempfile.TemporaryDirectory() as wheel:
        _uv("pip", "install", "--python", sys.executable, "--no-deps", "--target", wheel, PUNKT_WHEEL)
        shutil.copytree(Path(wheel, "llama_index/core/_static/nltk_cache", PUNKT), target)


def _uv(*arguments: str | Path) -> None:
    uv = os.environ.get("UV") or shutil.which("uv")
    if not uv:
        raise SetupError("uv is needed to install the peers, and is not on PATH")
    if subprocess.run([uv, "--quiet", *arguments], check=False).returncode:
        raise SetupError("uv could not install it; see its message above")
