"""`doctor`: checks what a turn needs, and names each fix. It downloads nothing."""

import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import anyio
import typer

from firstword.agent.backends import label, llm_links, voice_links
from firstword.agent.cli.flags import Flags, with_flags
from firstword.agent.cli.signals import Signals
from firstword.agent.cli.terminal import plain, show_json
from firstword.agent.llm.remote import RemoteLLM
from firstword.agent.loading import settings_of
from firstword.agent.settings import Settings
from firstword.pipeline.chain import Link
from firstword.pipeline.errors import describe
from firstword.pipeline.inference.cache import cache_folder
from firstword.pipeline.inference.placement import placed
from firstword.tts.choose import CLOUD

SLOW_DEVICE_S = 0.02
VOICE_ANSWERS_S = 10
ROOM_FOR_MODELS = 2e9

Status = Literal["ok", "note", "FAIL"]
Outcome = tuple[Status, str]


@dataclass
class Finding:
    check: str
    status: str
    detail: str


@with_flags
def doctor(flags: Flags) -> None:
    """Check devices, models, GPU and endpoints, and name each fix."""
    settings = settings_of(flags.settings())
    findings: list[Finding] = []

    async def examine() -> None:
        for name, check in _checks(settings):
            try:
                with placed(settings.device, settings.precision):
                    status, detail = await check()
            except Exception as error:  # one broken part must not hide the others
                status, detail = "FAIL", describe(error)
            findings.append(Finding(name, status.lower(), detail))
            if not flags.json:
                print(f"{status:<5} {name:<11} {plain(detail)}", flush=True)

    signals = Signals()
    signals.run(examine)
    signals.exit_if_received()
    if flags.json:
        show_json({"checks": [asdict(finding) for finding in findings]})
    if any(finding.status == "fail" for finding in findings):
        raise typer.Exit(1)


async def _speaker(settings: Settings) -> Outcome:
    from firstword.agent.transports.local import speaker
    from firstword.pipeline.audio import FileSink, NoDevice

    if settings.out:
        FileSink(settings.out).check()
        return "ok", f"none needed; {settings.out} can be written"
    try:
        async with speaker(settings) as device:
            detail = f"{device.name}, with a buffer of {device.latency * 1000:.0f} ms"
    except NoDevice as error:
        return "note", f"{error}. Until then, sound goes to a WAV file"
    if device.latency > SLOW_DEVICE_S:
        return "note", f"{detail}, which every turn waits for; try another with --speaker"
    return "ok", detail


async def _devices(settings: Settings) -> Outcome:
    from firstword.pipeline.audio import NoDevice, portaudio

    try:
        devices = await portaudio.result(portaudio.submit(portaudio.devices))
    except NoDevice as error:
        return "note", f"none can be listed, since {error}"
    names, several_apis = [], len({info["api"] for info in devices}) > 1
    for info in devices:
        ways = ", ".join(way for way in ("in", "out") if info[f"max_{way}put_channels"])
        names.append(f"{info['index']} {info['name']}{', ' + info['api'] if several_apis else ''} ({ways})")
    return ("ok", "; ".join(names)) if names else ("note", "PortAudio finds none")


async def _microphone(settings: Settings) -> Outcome:
    from firstword.agent.hearing import Microphone
    from firstword.pipeline.audio import NoDevice

    try:
        async with Microphone(settings.microphone) as microphone:
            return "ok", microphone.name
    except NoDevice as error:
        return "note", f"{error}. Only `talk` needs a microphone"


async def _runtime(settings: Settings) -> Outcome:
    from importlib.metadata import PackageNotFoundError, version

    wheels = []
    for name in ("onnxruntime", "onnxruntime-gpu"):
        with suppress(PackageNotFoundError):
            wheels.append(f"{name} {version(name)}")
    if len(wheels) > 1:
        return "FAIL", f"{' and '.join(wheels)} overwrite each other; uninstall both, then install one"
    from firstword.pipeline.inference.sessions import onnxruntime
    from firstword.pipeline.inference.workers import thread_count

    return "ok", f"ONNX Runtime {onnxruntime.__version__}, on {thread_count()} CPU threads"


async def _gpu(settings: Settings) -> Outcome:
    from firstword.pipeline.inference import providers
    from firstword.pipeline.inference.sessions import onnxruntime

    meant = providers.resolve(settings.device, onnxruntime)
    if providers.has_unusable_gpu(onnxruntime):
        return "note", f"there is an NVIDIA GPU, but local models run on the CPU: {providers.NO_CUDA_BUILD}"
    if not providers.in_use:
        return "ok", f"no local model was loaded; one would ask for {providers.NAMES[meant]}"
    detail = f"local models run on {', '.join(providers.NAMES[device] for device in sorted(providers.in_use))}"
    if meant not in providers.in_use:
        return "note", f"{detail}, since {meant} does not load; {providers.FIXES.get(meant, 'check --device')}"
    return "ok", detail


async def _cache(settings: Settings) -> Outcome:
    folder = cache_folder().absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return "FAIL", f"{folder} cannot be written; set FIRSTWORD_CACHE to a folder that can"
    free = shutil.disk_usage(existing).free
    if free < ROOM_FOR_MODELS:
        return "note", f"{folder} has {free / 1e9:.1f} GB free, and the default models need 2; set FIRSTWORD_CACHE"
    return "ok", f"{folder}, with {free / 1e9:.0f} GB free"


async def _link(link: Link[Any]) -> Outcome:
    from firstword.tts.fallback import try_out

    backend = link.make()
    if isinstance(backend, RemoteLLM):
        async with backend:
            await backend.check()
        return "ok", f"{link.name}: the server answers, and does not refuse the key"
    if link.name.partition(":")[0].lower() in (*CLOUD, "http", "https", "wyoming"):  # it opens even while down
        with anyio.move_on_after(VOICE_ANSWERS_S):
            async with backend:
                await try_out(backend)
            return "ok", f"{link.name} answers, and can say a word"
        return "FAIL", f"{link.name} gave no sound in {VOICE_ANSWERS_S} s; check the address and the network"
    return await _loads(link.name, backend)


async def _transcriber(settings: Settings) -> Outcome:
    from firstword.agent.hearing.transcribers import choose_transcriber

    return await _loads(label(settings.transcriber), choose_transcriber(settings.transcriber), "talk")


async def _loads(spec: str, backend: object, command: str = "ask") -> Outcome:
    if not getattr(backend, "is_cached", True):
        return (
            "note",
            f"{spec} is not prepared yet; the first `firstword {command}` does that, and may need the network",
        )
    if isinstance(backend, AbstractAsyncContextManager):
        async with backend:
            pass
    return "ok", f"{spec} loads"


def _checks(settings: Settings) -> list[tuple[str, Callable[[], Awaitable[Outcome]]]]:
    """Each backend of a chain gets a line of its own, since the chain would hide one that is broken."""
    machine = {
        "speaker": _speaker,
        "microphone": _microphone,
        "devices": _devices,
        "runtime": _runtime,
        "cache": _cache,
    }
    return [
        *((name, partial(check, settings)) for name, check in machine.items()),
        *(("voice", partial(_link, link)) for link in voice_links(settings)),
        *(("llm", partial(_link, link)) for link in llm_links(settings)),
        ("transcriber", partial(_transcriber, settings)),
        ("gpu", partial(_gpu, settings)),  # last, to see where the models above have loaded
    ]
