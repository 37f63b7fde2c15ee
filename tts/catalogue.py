"""The voices that can be named, and whether each is ready. No model is loaded, and no vendor is asked."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from firstword.pipeline import plugins
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache
from firstword.pipeline.logs import get_logger
from firstword.tts import espeak
from firstword.tts.choose import ENTRY_POINTS, choose_voice
from firstword.tts.cloud.vendors import REGION_VARIABLE, VENDORS
from firstword.tts.piper import files as piper

PIPER_LICENCES = {
    "en_US-ljspeech-medium": "public-domain data",
    "en_US-john-medium": "public-domain data",
    "en_GB-cori-high": "public-domain data",
    "ar_JO-kareem-medium": "unclear; see its model card",
}
# By the two letters that start their names: the language, and female or male.
KOKORO = {
    "af": "heart alloy aoede bella jessica kore nicole nova river sarah sky",
    "am": "michael adam echo eric fenrir liam onyx puck santa",
    "bf": "emma alice isabella lily",
    "bm": "george daniel fable lewis",
    "ef": "dora",
    "em": "alex santa",
    "ff": "siwis",
    "hf": "alpha beta",
    "hm": "omega psi",
    "if": "sara",
    "im": "nicola",
    "pf": "dora",
    "pm": "alex santa",
}
USUAL = {
    *(f"piper:{name}" for name in PIPER_LICENCES),
    *(f"kokoro:{name}" for name in ("af_heart", "am_michael", "bf_emma", "bm_george")),
    *("espeak:en-us", "espeak:ar"),
}

logger = get_logger(__name__)


@dataclass(frozen=True)
class Listing:
    voice: str
    """What to give to --voice."""
    language: str | None
    licence: str
    ready: bool
    needs: str | None
    """What it lacks, if it is not ready."""


def listings(language: str | None = None, *, everything: bool = False) -> list[Listing]:
    """A few voices of each kind, and those on disk. `everything`, or a `language`, also asks the hub for Piper's."""
    everything = everything or bool(language)
    downloaded = [*_piper(everything), *_kokoro()]
    found = [
        *(each for each in downloaded if everything or each.ready or each.voice in USUAL),
        *(each for each in _espeak() if everything or each.voice in USUAL),
        *_cloud(),
        *(Listing(name, None, "see its package", True, None) for name in plugins.installed(ENTRY_POINTS)),
    ]
    return [each for each in found if not language or _tag(each.language or "").startswith(_tag(language))]


def _tag(language: str) -> str:
    return language.strip().lower().replace("_", "-") + "-"


def _downloaded(spec: str, language: str | None, licence: str) -> Listing:
    voice = choose_voice(spec)
    ready = getattr(voice, "is_cached", True)
    return Listing(spec, language or voice.language, licence, ready, None if ready else "a download, on first use")


def _piper(everything: bool) -> Iterator[Listing]:
    on_disk = (path.name.rpartition("-")[0] for path in cache.cache_folder().glob("piper/*/"))
    names = [*PIPER_LICENCES, *sorted(filter(piper.NAME.fullmatch, on_disk)), *(_on_the_hub() if everything else ())]
    for name in dict.fromkeys(names):
        language = name.partition("-")[0].lower().replace("_", "-")
        yield _downloaded(f"piper:{name}", language, PIPER_LICENCES.get(name, "see its model card"))


def _on_the_hub() -> Iterable[str]:
    try:
        names = json.loads(cache.download(piper.HUB_REPO, "voices.json").read_bytes())
        return sorted(filter(piper.NAME.fullmatch, names))
    except (FirstwordError, OSError, ValueError, TypeError) as error:
        logger.warning(f"Most Piper voices are left out: {describe(error)}")
        return ()


def _kokoro() -> Iterator[Listing]:
    for kind, names in KOKORO.items():
        yield from (_downloaded(f"kokoro:{kind}_{name}", None, "Apache-2.0") for name in names.split())


def _espeak() -> Iterator[Listing]:
    return (Listing(f"espeak:{language}", language, "GPL-3.0-or-later", True, None) for language in espeak.languages())


def _cloud() -> Iterator[Listing]:
    for kind, vendor in VENDORS.items():
        in_region = "{region}" in vendor.url and not _is_set(vendor.url_variable)
        variables = [vendor.key_variable, *[REGION_VARIABLE] * in_region]
        needs = next((variable for variable in variables if not _is_set(variable)), None)
        yield Listing(f"{kind}:{vendor.default_voice}", vendor.language.lower(), "the vendor's terms", not needs, needs)


def _is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())
