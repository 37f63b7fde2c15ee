"""The real model. The hub is a stand-in on loopback."""

import hashlib
import os
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import numpy as np
import onnx
import pytest

from firstword.agent.hearing import smart_turn
from firstword.agent.hearing.smart_turn import DEFAULT_REPO, PUBLISHED_FILE, WINDOW, SmartTurn
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.sessions import onnxruntime
from tests.agent.hearing.smart_turn import FEATURES_FILE, smart_turn_model
from tests.speaking import RATE, silence, spoken

pytestmark = pytest.mark.anyio

WHOLE = "Find me a cheap flight from Dublin to Madrid next month."

LOAD = """
import anyio
from firstword.agent.hearing.smart_turn import SmartTurn

async def main():
    async with SmartTurn() as model:
        print(model.available)

anyio.run(main)
"""


@pytest.fixture(scope="module")
def published():
    return smart_turn_model()


@pytest.fixture(scope="module")
def reference(published):
    """Pipecat's inputs for the model."""
    compute = runpy.run_path(str(published.with_name(FEATURES_FILE)))["compute_whisper_log_mel_features"]
    return lambda samples: compute(np.pad(samples[-WINDOW:], (max(0, WINDOW - len(samples)), 0)))


@pytest.fixture
def own_cache(published, tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))


def in_a_room(speech):
    samples = np.concatenate([silence(0.3), speech, silence(0.2)])
    return samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)).astype(np.float32)


@pytest.mark.parametrize("seconds", [0.5, 3.01, 7.9, 8, 11])
def test_the_features_are_pipecats_with_the_padding_thinned_out(reference, seconds):
    samples = np.resize(in_a_room(spoken(WHOLE)), int(seconds * RATE)) + np.float32(0.01)
    inputs = smart_turn.features(samples)
    columns = (2 * inputs["positions"][:, None] + [0, 1]).ravel()
    assert np.abs(inputs["input_features"][0] - reference(samples)[:, columns]).max() < 1e-3
    assert np.exp(inputs["bias"]).sum() == pytest.approx(400)
    assert len(inputs["positions"]) < 70 + 50 * seconds


async def test_it_tells_an_end_from_a_broken_sentence_as_the_published_graph_does(published, reference):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or it overflows without VNNI
    original = onnxruntime.InferenceSession(published, options, providers=["CPUExecutionProvider"])
    whole = spoken(WHOLE)
    async with SmartTurn(str(published)) as model:
        for speech, is_over in ((whole, True), (whole[: len(whole) * 2 // 5], False)):
            chance = original.run(None, {"input_features": reference(in_a_room(speech))[None]})[0].item()
            logit = await model.logit(in_a_room(speech))
            assert (logit > 0) == is_over
            assert logit == pytest.approx(np.log(chance / (1 - chance)), abs=2)  # its rounding is coarse
        for odd in (silence(0), silence(20), np.float32([np.nan, np.inf, 1])):
            assert np.isfinite(await model.logit(odd))


async def test_off_and_a_folder(published):
    async with SmartTurn("off") as off, SmartTurn(str(published.parent)) as on:
        assert (off.available, on.available) == (False, True)
        assert await off.logit(silence(1)) is None


@pytest.mark.parametrize("name", ["missing.onnx", "missing", ""])
async def test_a_named_model_that_is_missing(tmp_path, name):
    with pytest.raises(FirstwordError, match=r"there is no end-of-turn model at .*; set end_of_turn_model"):
        await SmartTurn(str(tmp_path / name)).__aenter__()


@pytest.mark.parametrize("fault", ["empty", "cut short", "a web page", "another model"])
async def test_a_named_model_that_is_damaged(published, own_cache, tmp_path, fault):
    other = '<ir_version: 9, opset_import: ["": 17]> other (float[1] x) => (float[1] y) { y = Relu(x) }'
    contents = {
        "empty": b"",
        "cut short": published.read_bytes()[:4_000_000],
        "a web page": b"<!DOCTYPE html><title>Not found</title>",
        "another model": onnx.parser.parse_model(other).SerializeToString(),
    }
    (tmp_path / "model.onnx").write_bytes(contents[fault])
    with pytest.raises(FirstwordError, match=r"^\S+model.onnx is damaged, or is not Smart Turn[^\n]*; download[^\n]*$"):
        await SmartTurn(str(tmp_path / "model.onnx")).__aenter__()


async def test_a_default_that_is_not_to_be_had_is_told_once_and_tried_again_unseen(
    published, own_cache, monkeypatch, caplog
):
    asked, online = [], threading.Event()

    def download(repo, name):
        asked.append(repo)
        if len(asked) <= 2:
            raise FirstwordError("cannot download it; check the connection")
        online.wait(30)
        return published

    async def available():
        async with SmartTurn() as model:
            return await model.logit(silence(1)) is not None

    monkeypatch.setattr(cache, "download", download)
    assert [await available(), await available()] == [False, False]
    assert asked == [DEFAULT_REPO]
    [warning] = caplog.messages
    assert "cannot download it" in warning and "end_of_turn_model" in warning
    with pytest.raises(FirstwordError, match="cannot download it"):
        await SmartTurn(DEFAULT_REPO).__aenter__()

    [note] = cache.cache_folder().glob("*/*.unavailable")
    os.utime(note, (0, 0))
    assert not await available()  # and it has not waited for the download
    online.set()
    with anyio.fail_after(30):
        while not await available():  # noqa: ASYNC110
            await anyio.sleep(0.05)
    assert len(asked) == 3 and caplog.messages == [warning]


@pytest.mark.peers
def test_the_default_is_downloaded_once(published, own_cache, tmp_path):
    contents, requests = published.read_bytes(), []

    class Hub(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_HEAD(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(contents).hexdigest()}"')
            self.send_header("Content-Length", str(len(contents)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(contents)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*"}
        for expected in ({f"/{DEFAULT_REPO}/resolve/main/{PUBLISHED_FILE}"}, set()):
            done = subprocess.run([sys.executable, "-P", "-c", LOAD], env=env, capture_output=True, text=True)
            assert done.stdout == "True\n", done.stderr
            assert {path for path in requests if "/resolve/" in path} == expected
            requests.clear()
        server.shutdown()
