import asyncio
import gc
import threading
import time
from pathlib import Path

import pytest

from firstword.agent.session import Session
from tests.agent.server import plugins
from tests.agent.server.endings import churn
from tests.agent.server.running import running

pytestmark = pytest.mark.peers

DESCRIPTORS = Path("/proc/self/fd")


@pytest.mark.skipif(not DESCRIPTORS.is_dir(), reason="counts sockets as Linux shows them")
def test_500_sessions_that_end_in_every_way_leave_nothing_behind(caplog):
    caplog.set_level("CRITICAL", "firstword.faults")  # a plug-in's traceback would keep its session
    caplog.handler.setLevel("ERROR")
    with running(llm=plugins.llm, voice=plugins.voice, transcriber=plugins.transcribe) as url:

        def counts():
            tasks = url.portal.call(lambda: len(asyncio.all_tasks()))
            return url.engine.sessions, tasks, threading.active_count(), len(list(DESCRIPTORS.iterdir()))

        asyncio.run(churn(url, 0))
        baseline, turns = counts(), []
        url.engine.on_turn = turns.append
        asyncio.run(churn(url, 500))
        patience = time.monotonic() + 30
        while (grown := [now > then for now, then in zip(counts(), baseline, strict=True)]) != [False] * 4:
            assert time.monotonic() < patience, grown
            time.sleep(0.05)
        gc.collect()
        kept = [each for each in gc.get_objects() if type(each) is Session]
        assert not [session for session in kept if session.state.runtime is url.engine.runtime]
    assert len(turns) > 250
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
