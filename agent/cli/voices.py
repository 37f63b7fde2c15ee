"""`voices`: what can be given to --voice."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from firstword.agent.cli.terminal import only_json, plain, show_json
from firstword.pipeline.errors import FirstwordError

MORE = (
    "--all lists the rest. Your own: piper:PATH.onnx, kokoro:PATH.bin, onnx:PATH.toml, a base URL, module:attribute.\n"
    "Local voices also load espeak-ng, which is GPL-3.0."
)


def voices(
    language: Annotated[str | None, Option(metavar="CODE", help="All voices of one language: de, en-GB.")] = None,
    everything: Annotated[bool, Option("--all", help="All voices. Piper's list comes from the hub, once.")] = False,
    json: Annotated[bool, Option("--json", help="Print one JSON object for each voice.")] = False,
) -> None:
    """List voices, with their language, their licence and whether each is ready."""
    from firstword.tts.catalogue import listings

    found = listings(language, everything=everything)
    if not found:
        raise FirstwordError(f"no voice is listed for {language!r}; give a code such as de or en-GB, or see --all")
    if json:
        with only_json():
            for each in found:
                show_json(asdict(each))
        return
    rows = [("VOICE", "LANGUAGE", "LICENCE", "READY")]
    for each in found:
        rows.append((each.voice, each.language or "-", each.licence, "yes" if each.ready else f"needs {each.needs}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(plain("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()))
    if not (everything or language):
        print(f"\n{MORE}")
