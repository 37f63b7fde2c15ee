"""The cache, with real processes and a stand-in for the hub on loopback."""

import errno
import os
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from tests.llm_server import dead_url

BUILD = """
import sys
from pathlib import Path
from firstword.pipeline.inference import cache

def build(folder):
    (folder / "first").write_text("1")
    print("building", flush=True)
    sys.stdin.readline()
    (folder / "second").write_text("2")

print("starting", flush=True)
print(*sorted(path.name for path in cache.built(Path(sys.argv[1]), build).iterdir()))
"""

DOWNLOAD = """
import sys
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache

for name in sys.argv[1:]:
    try:
        print(len(cache.download(*name.rsplit("/", 1)).read_bytes()))
    except FirstwordError as error:
        print(type(error).__name__, error)
"""

SIZE = 300_000


@pytest.fixture
def start():
    started = []

    def start(code, *arguments):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.server.requests += 1
        found = self.path.endswith("/weights")
        self.send_response(200 if found else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header(*(("ETag", f'"{"b" * 40}"') if found else ("X-Error-Code", "EntryNotFound")))
        self.send_header("Content-Length", str(SIZE if found else 0))
        self.end_headers()
        return found

    def do_GET(self):
        if self.do_HEAD():
            with suppress(OSError):
                self.wfile.write(bytes(SIZE // 2))
                self.server.halfway.set()
                self.server.go_on.wait(30)
                self.wfile.write(bytes(SIZE // 2))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.halfway, server.go_on = 0, threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.go_on.set()
        server.shutdown()


def halfway_through_a_build(start, folder):
    process = start(BUILD, folder)
    assert [process.stdout.readline(), process.stdout.readline()] == ["starting\n", "building\n"]
    return process


def output(process):
    return process.communicate("\n", timeout=60)[0]


def test_a_killed_build_leaves_nothing_that_counts(start, tmp_path):
    folder = tmp_path / "model"
    killed = halfway_through_a_build(start, folder)
    killed.kill()
    killed.wait()
    assert not folder.exists()
    cache.built(folder, lambda target: (target / "other").touch())
    assert [path.name for path in folder.iterdir()] == ["other"]
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == [folder]


@pytest.mark.parametrize("first_is_killed", [False, True])
def test_a_second_process_waits_and_builds_only_if_the_first_died(start, tmp_path, first_is_killed):
    first = halfway_through_a_build(start, tmp_path / "model")
    second = start(BUILD, tmp_path / "model")
    assert second.stdout.readline() == "starting\n"
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(0.3)
    if first_is_killed:
        first.kill()
        assert output(second) == "building\nfirst second\n"
    else:
        assert output(first) == output(second) == "first second\n"


def test_a_full_disk_is_explained_and_cleaned_up(tmp_path):
    def build(target):
        (target / "half").touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(FirstwordError, match=r"No space left.*FIRSTWORD_CACHE"):
        cache.built(tmp_path / "model", build)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_a_cache_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FirstwordError, match="set FIRSTWORD_CACHE"):
        cache.built(tmp_path / "file" / "model", print)


def test_entries_differ_by_name_recipe_and_source_and_stay_inside_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path))
    source = tmp_path / "source"
    source.touch()
    entries = [cache.entry("llm", name, recipe=1) for name in ("a/b", "a-b", "../..", "", "長" * 200)]
    entries += [cache.entry("llm", "a/b", recipe=2), cache.entry("llm", "a/b", recipe=1, sources=[source])]
    os.utime(source, (1, 1))
    entries.append(cache.entry("llm", "a/b", recipe=1, sources=[source]))
    assert len(set(entries)) == len(entries)
    assert {cache.built(entry, lambda _: None).resolve().parent for entry in entries} == {tmp_path / "llm"}
    assert cache.entry("llm", "a/b", recipe=1) == entries[0]


def test_a_killed_download_is_fetched_again_whole_and_then_costs_no_request(start, hub):
    killed = start(DOWNLOAD, "some/model/weights")
    assert hub.halfway.wait(30)
    killed.kill()
    killed.wait()
    hub.go_on.set()
    both = [start(DOWNLOAD, "some/model/weights") for _ in range(2)]
    assert [output(process) for process in both] == [f"{SIZE}\n"] * 2
    requests = hub.requests
    assert output(start(DOWNLOAD, "some/model/weights")) == f"{SIZE}\n"
    assert hub.requests == requests


def test_a_missing_file_is_told_from_a_missing_connection(start, hub, monkeypatch, capfd):
    lines = output(start(DOWNLOAD, "some/model/absent", "not a repo/weights")).splitlines()
    assert [line.split()[0] for line in lines] == ["NotOnHub", "NotOnHub"]

    monkeypatch.setenv("HF_ENDPOINT", dead_url())
    capfd.readouterr()
    known_absent, unknown = output(start(DOWNLOAD, "some/model/absent", "some/model/weights")).splitlines()
    assert known_absent.startswith("NotOnHub")
    assert unknown.startswith("FirstwordError cannot download") and "check the connection" in unknown
    assert capfd.readouterr().err == ""
