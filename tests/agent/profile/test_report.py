import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from firstword.agent.profile.report import render
from tests.agent.profile.planted import record, results_of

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
