"""Gathers the turns of someone else's agent: from its recordings, or by calling it."""

import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from firstword.agent.backends import blaming
from firstword.agent.hearing.transcribers import Transcriber, choose_transcriber
from firstword.agent.profile.calls.address import addresses
from firstword.agent.profile.calls.caller import Manner
from firstword.agent.profile.calls.dialing import Dialer
from firstword.agent.profile.calls.load import Load
from firstword.agent.profile.calls.requests import Request, recorded_request, spoken_requests
from firstword.agent.profile.options import Options
from firstword.agent.profile.plan import TURNS
from firstword.agent.profile.prompts import BUILT_IN, read_prompts
from firstword.agent.profile.recordings import analyse
from firstword.agent.profile.recordings.audio_file import AudioFile
from firstword.agent.profile.spoken import SUFFIXES, sound_files
from firstword.agent.settings import Settings
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.trace.records import Record

# Files that we cannot read are tried too, so that each is named rather than silently missed.
OTHER_SUFFIXES = (".m4a", ".mp4", ".aac", ".webm", ".wma", ".amr", ".mka", ".opus", ".oga", ".aif", ".aiff", ".au")


class Outside:
    """`on_call` gets each call's turns with its recording, and `on_skip` each file that is left out, with the cause."""

    def __init__(
        self,
        options: Options,
        settings: Settings,
        on_call: Callable[[list[Record], Path], None],
        on_skip: Callable[[Path, str], None],
    ) -> None:
        self._options, self._settings, self._on_call, self._on_skip = options, settings, on_call, on_skip

    async def read_recordings(self, expect: Callable[[int], None]) -> None:
        given = {path: _recordings_in(path.expanduser()) for path in self._options.recording}
        expect(count := sum(map(len, given.values())))
        caller = self._options.caller_channel or "left"
        async with self._transcriber() as transcriber:
            for source, paths in given.items():
                variant = str(source) if len(given) > 1 else ""
                for path in paths:
                    name = path.name if source.expanduser() == path else str(path.relative_to(source.expanduser()))
                    try:
                        turns = analyse(AudioFile(path), caller=caller, transcriber=transcriber, name=name)
                        records = [replace(record, variant=variant) async for record in turns]
                    except FirstwordError as error:
                        if count == 1:
                            raise
                        self._on_skip(path, str(error))
                    else:
                        self._on_call(records, path)

    async def place_calls(self, expect: Callable[[int], None], folder: Path) -> None:
        options = self._options
        called = addresses(options.call, options.protocol, options.key_variable, options.stream_parameter)
        levels, requests = options.levels, await self._requests()
        async with self._transcriber() as transcriber:
            manner = Manner(options.answer_within or Manner.answer_within_s, options.any_sound, bool(transcriber))
            dialers = [Dialer(address, manner, transcriber) for address in called]
            load = Load(dialers, requests, levels, options.hesitate, options.interrupt, folder, self._on_call)
            expect(len(dialers) * sum(map(load.count, levels)))
            await load.run()

    async def _requests(self) -> list[Request]:
        path, count = self._options.prompts, self._options.turns
        if not (files := sound_files(path) if path else []):
            texts = read_prompts(path or BUILT_IN)
            texts = list(itertools.islice(itertools.cycle(texts), count or (len(texts) if path else TURNS)))
            spoken = await spoken_requests(texts, self._settings)
            return [spoken[text] for text in texts]
        requests: list[Request] = []
        for file in files:
            if len(requests) == count:
                break
            try:
                requests.append(recorded_request(file))
            except FirstwordError as error:
                if len(files) == 1:
                    raise
                self._on_skip(file, str(error))
        if not requests:
            raise FirstwordError(f"no recording in {path} could be used; give --prompts others")
        return list(itertools.islice(itertools.cycle(requests), count or len(requests)))

    @asynccontextmanager
    async def _transcriber(self) -> AsyncIterator[Transcriber | None]:
        """Only the flag asks for one, since the setting always names one."""
        spec = self._options.given.get("transcriber")
        transcriber = choose_transcriber(spec, language=self._settings.language or "en") if spec else None
        async with AsyncExitStack() as stack:
            if isinstance(transcriber, AbstractAsyncContextManager):
                with blaming(transcriber), placed(self._settings.device):
                    await stack.enter_async_context(transcriber)
            yield transcriber


def _recordings_in(path: Path) -> Sequence[Path]:
    if not path.is_dir():
        return [path]
    found = [
        each
        for each in sorted(path.rglob("*"))
        if each.suffix.lower() in (*SUFFIXES, *OTHER_SUFFIXES)
        and not each.is_dir()
        and not any(part.startswith(".") for part in each.relative_to(path).parts)
    ]
    if not found:
        raise FirstwordError(f"the folder {path} holds no WAV, FLAC, MP3 or Ogg file; give --recording another")
    return found
