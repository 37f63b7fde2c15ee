"""Debian's Chromium, on the demo page."""

import contextlib
import importlib.util
import os
import shutil
from unittest.mock import patch

from playwright.sync_api import expect, sync_playwright

from tests.system import require

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-features=WebRtcHideLocalIpsWithMdns", "--allow-loopback-in-peer-connection"),  # so it sends no mDNS
]
PATIENCE_MS = 60_000


def webrtc_on_loopback():
    """While this is entered, aiortc uses only 127.0.0.1, which by itself it never does."""
    require(importlib.util.find_spec("aiortc"), "needs the extra firstword[webrtc]")
    return patch("aioice.ice.get_host_addresses", lambda use_ipv4, use_ipv6: ["127.0.0.1"])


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
