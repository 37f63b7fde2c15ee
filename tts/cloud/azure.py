"""Azure's REST synthesis. Its text streaming needs a proprietary SDK."""

from xml.sax.saxutils import escape, quoteattr

from firstword.tts.cloud.rest import RestConnection
from firstword.tts.cloud.synthesis import Synthesis


class Ssml(RestConnection):
    idle_path = "/"

    def headers(self) -> dict[str, str]:
        return {"Ocp-Apim-Subscription-Key": self.service.key, "X-Microsoft-OutputFormat": "raw-24khz-16bit-mono-pcm"}

    def request(self, synthesis: Synthesis) -> tuple[str, str, bytes]:
        # XML cannot hold most control characters, even escaped. Joiners are not printable, but shape some scripts.
        text = escape("".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in synthesis.phrase.text))
        if synthesis.speed != 1:
            text = f'<prosody rate="{synthesis.speed - 1:+.0%}">{text}</prosody>'
        ssml = (
            f'<speak version="1.0" xmlns="http://www.w3.org/2001/10/synthesis" xml:lang="{self.service.language}">'
            f"<voice name={quoteattr(self.service.voice)}>{text}</voice></speak>"
        )
        return "/cognitiveservices/v1", "application/ssml+xml", ssml.encode()
