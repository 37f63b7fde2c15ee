"""Debian's Chromium, on the demo page."""

import contextlib
import os
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.system import require

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
PATIENCE_MS = 60_000


@contextlib.contextmanager
def chromium(*flags, **options):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    require(path, "needs Debian's chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        options |= {"executable_path": path, "args": [*FLAGS, *flags], "chromium_sandbox": not is_root}
        with contextlib.closing(playwright.chromium.launch(**options)) as browser:
            yield browser
