import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

from firstword.agent.profile.report import render
from tests.agent.profile.planted import record, results_of
from tests.agent.profile.planted_calls import AGENT, CALLER, PlantedCall
from tests.agent.server.browser import chromium as browser
from tests.speaking import spoken

HOSTILE = '"></blockquote></style><script>document.title="ran"</script><img src=x onerror="alert(1)">{{ 7*7 }}'
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.tags and data.strip():
            self.text.setdefault(self.tags[-1], []).append(data)


def hostile_report():
    text = {"prompt": HOSTILE, "reply": f"{HOSTILE}!", "tokens": [(1.0, HOSTILE)], "settings": {HOSTILE: HOSTILE}}
    turns = [
        record({HOSTILE: 100.0 + number * len(name)}, variant=name, round=f"r{number}", **text)
        for number in range(6)
        for name in (HOSTILE, "plain")
    ]
    results = results_of([*turns, record(variant="plain", error=HOSTILE)])
    return render(results.findings({HOSTILE: 1}), results)


def test_the_report_refers_to_nothing_outside_itself():
    html = hostile_report()
    page = Page(html)
    assert all(value.startswith("data:") for name, value in page.attributes if name in ("src", "href"))
    assert "url(" not in html and "@import" not in html
    assert any(value.startswith("default-src 'none'") for name, value in page.attributes if name == "content")


def test_hostile_text_stays_text_in_chromium(tmp_path):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    report = tmp_path / "report.html"
    report.write_text(hostile_report(), encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", report.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout)
    assert page.text["title"] == ["firstword profile"]
    assert page.text["blockquote"] == [f"{HOSTILE}!"] * 3
    assert not {"script", "img"} & set(page.tags)
    assert "onerror" not in dict(page.attributes)


OVERLAPPING_TEXT = """() => {
  const boxes = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const range = document.createRange(), text = walker.currentNode.data.trim();
    range.selectNode(walker.currentNode);
    if (text) for (const box of range.getClientRects()) boxes.push({ text, box, node: walker.currentNode });
  }
  const shared = (a, b, from, to) => Math.min(a.box[to], b.box[to]) - Math.max(a.box[from], b.box[from]);
  const overlap = (a, b) => a.node !== b.node
    && shared(a, b, "left", "right") > 0.5 && shared(a, b, "top", "bottom") > 5;
  const outside = boxes.filter(({ box }) => box.left < 0 || box.right > innerWidth).map(({ text }) => [text]);
  const pairs = boxes.flatMap((a, i) => boxes.slice(0, i).filter(b => overlap(a, b)).map(b => [a.text, b.text]));
  return [...outside, ...pairs];
}"""


@pytest.mark.peers
def test_no_text_overlaps_and_a_turn_plays_in_chromium(profile):
    call, now = PlantedCall(), 0.0
    for _ in range(3):
        now = call.add(AGENT, call.add(CALLER, now + 0.7, spoken("Hello.")) + 0.3, spoken("We are open."))
    assert profile("--recording", call.save("call.wav"), "--report", "call.html") == 0
    turns = [
        record(
            {"llm_first_token": scale * (1 + n / 7), "leading_silence": 9.0}, variant=f"{calls} at once", round=f"{n}"
        )
        for calls, scale in ((1, 1100), (64, 12_000))
        for n in range(6)
    ]
    for turn in turns:
        turn.settings = {"source": "call", "address": "ws://127.0.0.1/v1/realtime", "calls": int(turn.variant[:2])}
    results = results_of(turns)
    Path("load.html").write_text(render(results.findings({}), results), encoding="utf-8")

    with browser() as opened:
        page = opened.new_page()
        for name in ("load.html", "call.html"):
            page.goto(Path(name).absolute().as_uri())
            for width in (320, 760, 1100):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate(OVERLAPPING_TEXT) == []
        page.locator(".gap").nth(1).click()
        seconds = page.locator(".turn:target audio").evaluate("audio => audio.play().then(() => audio.duration)")
    assert seconds == pytest.approx((len(spoken("Hello.")) + len(spoken("We are open."))) / 16_000 + 0.8, abs=0.3)
