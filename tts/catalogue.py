"""The voices that can be named, and whether each is ready. No model is loaded, and no vendor is asked."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from firstword.pipeline import plugins
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache
from firstword.pipeline.logs import get_logger
from firstword.pipeline.text.languages import split_code
from firstword.tts import espeak
from firstword.tts.choose import DEFAULT_VOICE, ENTRY_POINTS, choose_voice
from firstword.tts.cloud.vendors import REGION_VARIABLE, VENDORS
from firstword.tts.piper import files as piper

PIPER_LICENCES = {
    "en_US-ljspeech-medium": "public-domain data",
    "en_US-john-medium": "public-domain data",
    "en_GB-cori-high": "public-domain data",
    "ar_JO-kareem-medium": "unclear; see its model card",
}
# The voice for each language or region, and the licence of its recordings. A Piper voice is downloaded on first use.
FOR_LANGUAGE = {
    "en-gb": ("en_GB-cori-high", PIPER_LICENCES["en_GB-cori-high"]),
    "ar": ("ar_JO-kareem-medium", PIPER_LICENCES["ar_JO-kareem-medium"]),
    "ca": ("ca_ES-upc_ona-medium", "CC BY-SA 3.0 data"),
    "cs": ("cs_CZ-jirka-medium", "CC0 data"),
    "de": ("de_DE-thorsten-medium", "CC0 data"),
    "el": ("el_GR-rapunzelina-low", "CC0 data"),
    "es": ("es_ES-davefx-medium", "CC0 data"),
    "es-mx": ("es_MX-ald-medium", "public-domain data"),
    "fr": ("fr_FR-siwis-medium", "CC BY 4.0 data"),
    "it": ("it_IT-paola-medium", "CC0 data"),
    "nl": ("nl_NL-pim-medium", "CC0 data"),
    "nl-be": ("nl_BE-nathalie-medium", "CC0 data"),
    "pl": ("pl_PL-gosia-medium", "CC0 data"),
    "pt": ("pt_BR-faber-medium", "CC0 data"),
    "pt-pt": ("pt_PT-tugão-medium", "CC0 data"),
    "ru": ("ru_RU-denis-medium", "CC0 data"),
    "sv": ("sv_SE-nst-medium", "CC0 data"),
    "uk": ("uk_UA-ukrainian_tts-medium", "CC0 data"),
}
_LICENCES = PIPER_LICENCES | dict(FOR_LANGUAGE.values())
_NEAREST_REGION = {
    **dict.fromkeys(("en-uk", "en-ie", "en-au", "en-nz", "en-za", "en-in"), "en-gb"),
    **{f"es-{region}": "es-mx" for region in ("419", "us", "ar", "co", "cl", "pe", "ve", "ec", "uy", "gt", "cr", "do")},
}
_IN_ESPEAK = {"en": "en-us", "es-mx": "es-419", "fr": "fr-fr", "pt": "pt-br", "pt-pt": "pt", "zh": "cmn", "no": "nb"}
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


def voices_for_language(code: str) -> list[str]:
    """The chain for a code such as "de" or "pt_BR": an openly licensed Piper voice, if any, and then espeak-ng's."""
    language, region = split_code(code)
    tags = [_NEAREST_REGION.get(tag := f"{language}-{region}", tag), language]
    named = next((FOR_LANGUAGE[tag][0] for tag in tags if tag in FOR_LANGUAGE), None)
    voices = [f"piper:{named}"] if named else [DEFAULT_VOICE] if language == "en" else []
    known = espeak.languages()
    plain = next((name for tag in tags if (name := _IN_ESPEAK.get(tag, tag)) in known), None)
    if plain is None:
        spoken = sorted({name.partition("-")[0] for name in (*known, *_IN_ESPEAK)})
        raise FirstwordError(f"no voice speaks the language {code[:40]!r}; choose one of {', '.join(spoken)}")
    return [*voices, f"espeak:{plain}"]


def _tag(language: str) -> str:
    return language.strip().lower().replace("_", "-") + "-"


def _downloaded(spec: str, language: str | None, licence: str) -> Listing:
    voice = choose_voice(spec)
    ready = getattr(voice, "is_cached", True)
    return Listing(spec, language or voice.language, licence, ready, None if ready else "a download, on first use")


def _piper(everything: bool) -> Iterator[Listing]:
    on_disk = (path.name.rpartition("-")[0] for path in cache.cache_folder().glob("piper/*/"))
    names = [*_LICENCES, *sorted(filter(piper.NAME.fullmatch, on_disk)), *(_on_the_hub() if everything else ())]
    for name in dict.fromkeys(names):
        language = name.partition("-")[0].lower().replace("_", "-")
        yield _downloaded(f"piper:{name}", language, _LICENCES.get(name, "see its model card"))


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
