"""The report: one page, with no script and no outside request."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from firstword.agent.profile import charts, wording
from firstword.agent.profile.call_charts import POINTS_A_SECOND, ROW_S, HeardCall, encoded, shown_calls
from firstword.agent.profile.exports import resampled
from firstword.agent.profile.results import Findings, Results
from firstword.agent.profile.summary import SLOWEST_KEPT, Clip, SlowTurn, listed
from firstword.agent.profile.variants import LADDER
from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.trace.waterfall import waterfall

AUDIO_RATE = 24_000  # one that MP3 allows
LONGEST_AUDIO_S = 60


def render(findings: Findings, results: Results, calls: Sequence[HeardCall] = ()) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["ms"] = wording.ms
    templates.globals.update(charts=charts, wording=wording, waterfall=waterfall)
    templates.globals.update(listed=listed, data_url=_data_url, row_points=ROW_S * POINTS_A_SECOND)
    slow = [turn for summary in results.judged for turn in summary.main.slowest]
    slow = sorted(slow, key=lambda turn: -turn.ttfaw_ms)[:SLOWEST_KEPT]
    spread = [*([results.recorded] if results.recorded and not results.is_ladder else []), *results.judged]
    return templates.get_template("report.html.jinja").render(
        found=findings,
        steps=LADDER,
        spreads=[
            (summary.name, summary.main.ttfaw, summary.figures()["ttfaw_ms"]) for summary in spread if summary.main
        ],
        slowest=[(turn.record, _audio(turn)) for turn in slow if findings["output"] != "recording"],
        calls=shown_calls(calls),
        advised=set(),
    )


def _audio(slow: SlowTurn) -> str | None:
    """The reply as a data URL. It begins at the prompt, so that the wait can be heard."""
    if slow.clip is None:
        return None
    samples, rate = slow.clip
    onset = OnsetDetector(rate)
    onset.feed(samples)
    wait = np.zeros(max(0, round(slow.ttfaw_ms / 1000 * rate) - (onset.index or 0)), np.float32)
    clip = resampled(Clip(np.concatenate([wait, samples])[: LONGEST_AUDIO_S * rate], rate), AUDIO_RATE)
    return _data_url(*encoded(clip.samples, AUDIO_RATE))


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
