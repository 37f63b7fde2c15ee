"""Every setting, and where it comes from: arguments beat FIRSTWORD_* variables, which beat the config file."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from firstword.agent.files import read_text
from firstword.agent.llm import DEFAULT_LLM
from firstword.agent.llm.parameters import checked_headers, checked_parameters
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference.placement import Device, Precision
from firstword.pipeline.style import Style
from firstword.tts import DEFAULT_VOICE
from firstword.tts.choose import named_voices

CONFIG_VERSION = 1
SYSTEM = "You are a helpful assistant. Reply with one or two short sentences."
LARGEST = 10**12  # a setting must fit in JSON, and in the sums that are done with it
TABLES = ("pronunciations", "budgets", "llm_parameters", "llm_headers")
CHAINS = ("llm", "voice")
POSITIVE = (
    *("timeout_s", "max_tokens", "buffer_ms", "end_of_turn_ms", "tool_timeout_s", "speed", "max_sessions"),
    *("llm_deadline_ms", "voice_deadline_ms", "context_deadline_ms", "load_timeout_s", "idle_s", "max_call_s"),
)


@dataclass(frozen=True, kw_only=True)
class Settings(Style):
    llm: str | list[str] = DEFAULT_LLM
    llm_deadline_ms: float = 3000
    llm_parameters: dict[str, Any] = field(default_factory=dict)
    llm_headers: dict[str, str] = field(default_factory=dict, repr=False)
    model: str | None = None
    system: str = SYSTEM
    max_tokens: int | None = None
    temperature: float | None = None
    history_tokens: int | None = None
    greeting: str | None = None
    context_deadline_ms: float = 1000
    mcp_servers: list[str | dict[str, Any]] = field(default_factory=list)
    language: str | None = None
    voice: str | list[str] = DEFAULT_VOICE
    voices: list[str] | dict[str, str | list[str]] = field(default_factory=dict)
    voice_deadline_ms: float = 1000
    phrase_cache_mb: float = 0
    speed: float = 1.0
    device: Device = "auto"
    precision: Precision = "fp32"
    speaker: str | int | None = None
    buffer_ms: float | None = None
    out: Path | None = None
    transcriber: str = "whisper"
    microphone: str | int | None = None
    half_duplex: bool = False
    wake_word: str | None = None
    follow_up_s: float = 6.0
    speculate: bool = True
    end_of_turn_ms: float | None = None
    end_of_turn_model: str | None = None
    patience: float = 0.5
    tool_timeout_s: float = 10.0
    load_timeout_s: float = 600.0
    idle_s: float | None = None
    hang_up_when_idle: bool = True
    max_call_s: float | None = None
    record: Path | None = None
    warm: bool = True
    trace: Path | None = None
    trace_text: bool = True
    budgets: dict[str, float] = field(default_factory=dict)
    host: str = "127.0.0.1"
    port: int = 8000
    wyoming: int | None = None
    region: str = "local"
    max_sessions: int | None = None
    public_url: str | None = None
    audiosocket: int | None = None
    allowed_origins: list[str] = field(default_factory=list)
    ice_servers: list[str | dict[str, Any]] = field(default_factory=list, repr=False)
    allowed_addresses: list[str] = field(default_factory=list)


NAMES = [setting.name for setting in fields(Settings)]


def load_settings(config: str | os.PathLike[str] | None = None, **given: Any) -> Settings:
    """`config` is a TOML file or a preset's name. A value of None in `given` counts as not given."""
    layers: list[tuple[str, dict[str, Any]]] = []
    if config := config or os.environ.get("FIRSTWORD_CONFIG"):
        layers.append((f"in {config}", _from_file(config)))
    for name in NAMES:
        if name not in TABLES and (value := os.environ.get(variable := f"FIRSTWORD_{name.upper()}")):
            layers.append((f"in {variable}", {name: value}))
    layers.append(("given", {name: value for name, value in given.items() if value is not None}))

    settings = Settings()
    for where, layer in layers:
        settings = overridden(settings, {name: _checked(name, value, where) for name, value in layer.items()})
    return settings


def chosen_settings(config: str | os.PathLike[str] | None = None, **given: Any) -> dict[str, Any]:
    """The settings that `config` and `given` name, and no others, with the values that `load_settings` gives them."""
    settings = load_settings(config, **given)
    names = [*(_from_file(config) if config else ()), *(name for name, value in given.items() if value is not None)]
    return {name: getattr(settings, name) for name in names}


def overridden(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Tables are merged, and other values are replaced."""
    if "llm" in changes and settings.llm is not DEFAULT_LLM and _first(changes["llm"]) != _first(settings.llm):
        settings = replace(settings, model=None, llm_parameters={}, llm_headers={})  # they were the old backend's
    values = {name: getattr(settings, name) | value if name in TABLES else value for name, value in changes.items()}
    return replace(settings, **values)


def _first(chain: str | list[str]) -> str:
    return chain if isinstance(chain, str) else chain[0]


def presets() -> dict[str, Path]:
    from firstword import configs

    return {path.stem: path for path in sorted(Path(configs.__file__).parent.glob("*.toml"))}


def _from_file(config: str | os.PathLike[str]) -> dict[str, Any]:
    import tomllib

    path = Path(config).expanduser()
    if not path.is_file() and (preset := presets().get(str(config))):
        path = preset
    if not path.exists():
        raise FirstwordError(f"no config file or preset {str(config)!r}; the presets are {', '.join(presets())}")
    try:
        values = tomllib.loads(read_text(path))
        repr(values)  # an error may have to show one of them
    except tomllib.TOMLDecodeError as error:
        raise FirstwordError(f"{config} is not valid TOML: {error}; correct that line") from error
    except (ValueError, RecursionError) as error:
        raise FirstwordError(f"{config} has a number too long or a list too deep to read; correct it") from error
    if (version := values.pop("version", CONFIG_VERSION)) not in (CONFIG_VERSION, str(CONFIG_VERSION)):
        raise FirstwordError(
            f"{config} has config version {version!r}, and this firstword reads {CONFIG_VERSION}; upgrade firstword"
        )
    return values


def _checked(name: str, value: Any, where: str) -> Any:
    if name not in NAMES:
        from difflib import get_close_matches

        close = get_close_matches(name.lower(), NAMES, 1)
        fix = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(sorted(NAMES))}"
        raise FirstwordError(f"unknown setting {name!r} {where}; {fix}")
    if name in CHAINS:
        return _checked_chain(name, value, where)
    if name == "voices":
        return named_voices(value)
    if name in ("llm_parameters", "llm_headers"):  # their errors show no value, which may be a key
        return checked_headers(value) if name == "llm_headers" else checked_parameters(value)
    if name == "allowed_addresses" and isinstance(value, str):
        value = [value]
    if name in ("allowed_origins", "ice_servers", "mcp_servers") and isinstance(value, str | dict):
        value = [value]
    if Settings.__dataclass_fields__[name].type in (str, str | None) and type(value) is str:
        return value  # pydantic takes a tenth of a second to load
    from pydantic import TypeAdapter, ValidationError

    kind: Any = Settings.__dataclass_fields__[name].type
    try:
        value = TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input", "it", 1)
        raise FirstwordError(f"bad {name} {value!r} {where}; {problem}") from error
    if name in POSITIVE and not value > 0:
        raise FirstwordError(f"bad {name} {value!r} {where}; it should be above 0")
    if name == "phrase_cache_mb" and not 0 <= value < math.inf:
        raise FirstwordError(f"bad {name} {value!r} {where}; it should be a size in megabytes, or 0 for no cache")
    if name == "follow_up_s" and not value >= 0:
        raise FirstwordError(f"bad {name} {value!r} {where}; it should be a number of seconds, or 0 for no follow-up")
    if name == "patience" and not 0 <= value <= 1:
        raise FirstwordError(f"bad {name} {value!r} {where}; it should be from 0, the quickest, to 1, the most patient")
    if name == "budgets" and not all(0 < limit < math.inf for limit in value.values()):
        raise FirstwordError(f"bad budgets {value!r} {where}; each should be a number of milliseconds above 0")
    if isinstance(value, int | float) and not abs(value) < LARGEST:
        raise FirstwordError(f"bad {name} {value!r} {where}; it should be a number below {LARGEST:,}")
    if isinstance(value, Path):
        try:
            value.expanduser().resolve()
        except (ValueError, RuntimeError, OSError) as error:
            raise FirstwordError(f"bad {name} {str(value)!r} {where} ({describe(error)}); give another path") from error
    return value


def _checked_chain(name: str, value: Any, where: str) -> str | list[str]:
    specs = list(value) if isinstance(value, list | tuple) else [value]
    if not specs or not all(isinstance(spec, str) for spec in specs):
        # The value is not shown: a URL in it may hold a key.
        raise FirstwordError(f"bad {name} {where}; it should be a string, or a list of one or more strings")
    return specs if len(specs) > 1 else str(specs[0])
