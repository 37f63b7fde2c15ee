"""What is known of each vendor before any connection is made."""

from dataclasses import dataclass

from firstword.pipeline.net import Service
from firstword.pipeline.net.environment import AZURE_REGION_VARIABLE

SAMPLE_RATE = 24_000  # every vendor has it, and some have no other
REGION_VARIABLE = AZURE_REGION_VARIABLE
LANGUAGE_CODE = r"[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*"


@dataclass(frozen=True)
class Vendor:
    name: str
    dialect: str
    """The class that speaks its protocol, as `module.Class` in this package."""
    key_variable: str
    url_variable: str
    url: str
    default_voice: str
    default_model: str = ""
    """Empty where the voice's name chooses the model."""
    speeds: tuple[float, float] | None = None
    language: str = "en"
    """That of the default voice."""
    language_in_name: str = ""
    """A pattern that finds a voice's language in its name."""
    whole_sentences: bool = False
    patience_s: float = 5.0
    """How long it may send no audio while some is due."""


VENDORS = {
    "openai": Vendor(
        "OpenAI",
        "openai.Realtime",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        default_voice="marin",
        default_model="gpt-realtime-2.1-mini",
        speeds=(0.25, 1.5),
        whole_sentences=True,  # a language model that is handed half a sentence is tempted to finish it
    ),
    "deepgram": Vendor(
        "Deepgram",
        "deepgram.Aura",
        "DEEPGRAM_API_KEY",
        "DEEPGRAM_BASE_URL",
        "https://api.deepgram.com",
        default_voice="aura-2-thalia-en",
        speeds=(0.7, 1.5),
        language_in_name=r"(?<=-)[a-z]{2}$",
    ),
    "elevenlabs": Vendor(
        "ElevenLabs",
        "elevenlabs.MultiStream",
        "ELEVENLABS_API_KEY",
        "ELEVENLABS_BASE_URL",
        "https://api.elevenlabs.io",
        default_voice="JBFqnCBsd6RMkjVDRZzb",
        default_model="eleven_flash_v2_5",
        speeds=(0.7, 1.2),
    ),
    "cartesia": Vendor(
        "Cartesia",
        "cartesia.Sonic",
        "CARTESIA_API_KEY",
        "CARTESIA_BASE_URL",
        "https://api.cartesia.ai",
        default_voice="6ccbfb76-1fc6-48f7-b71d-91ac6298247b",
        default_model="sonic-3.5",
        speeds=(0.6, 1.5),
    ),
    "hakim": Vendor(
        "Hakim",
        "hakim.SpeechStream",
        "HAKIM_API_KEY",
        "HAKIM_BASE_URL",
        "https://api.tryhakim.ai",
        default_voice="omar",
        default_model="hakim-fast-v1",
        language="ar",
    ),
    "azure": Vendor(
        "Azure",
        "azure.Ssml",
        "AZURE_SPEECH_KEY",
        "AZURE_TTS_BASE_URL",
        "https://{region}.tts.speech.microsoft.com",
        default_voice="en-US-JennyNeural",
        speeds=(0.5, 2.0),
        language="en-US",
        language_in_name=r"^[a-z]{2,3}(-[A-Z][a-z]{3})?-[A-Z]{2}(?=-)",
    ),
}
COMPATIBLE = Vendor(
    "the speech server",
    "compatible.AudioSpeech",
    "FIRSTWORD_VOICE_API_KEY",
    url_variable="",
    url="",
    default_voice="alloy",
    default_model="tts-1",
    speeds=(0.25, 4.0),
    patience_s=120.0,  # it may load a model first, on a CPU
)
WYOMING = Vendor(
    "the Wyoming server",
    "wyoming.Synthesize",
    key_variable="",
    url_variable="",
    url="",
    default_voice="",
    language_in_name=r"^[a-z]{2,3}(?=_[A-Z]{2}-)",
    patience_s=COMPATIBLE.patience_s,
)


@dataclass(frozen=True, kw_only=True)
class VoiceService(Service):
    """One vendor, as the user has set it up."""

    vendor: Vendor
    voice: str
    language: str
    language_named: bool
    speaker: str = ""
    kind: str = "voice"
    if_not_found: str = "check the address, and the names of the voice and the model"
    if_rejected: str = "check the voice, the model, the language and your account"
