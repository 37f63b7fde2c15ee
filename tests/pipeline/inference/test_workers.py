import threading
from functools import cache

import anyio
import pytest

from firstword.pipeline.inference import workers

pytestmark = pytest.mark.anyio


async def test_steps_run_off_the_event_loop():
    assert await workers.run_step(threading.get_ident, 0) != threading.get_ident()


async def test_the_listener_who_would_run_dry_first_goes_first_and_the_llm_last(monkeypatch):
    monkeypatch.setattr(workers, "cores", cache(lambda: workers.Cores(1)))
    order = []
    async with anyio.create_task_group() as tasks, workers.cores().claim(0):
        tasks.start_soon(workers.run_spare_step, lambda: order.append("llm"))
        await anyio.wait_all_tasks_blocked()
        tasks.start_soon(workers.run_step, lambda: order.append("relaxed"), 9.0)
        tasks.start_soon(workers.run_step, lambda: order.append("urgent"), 1.0)
        await anyio.wait_all_tasks_blocked()
    assert order == ["urgent", "relaxed", "llm"]


async def test_listeners_steps_run_side_by_side(monkeypatch):
    monkeypatch.setattr(workers, "cores", cache(lambda: workers.Cores(2)))
    both = threading.Barrier(2, timeout=10)
    async with anyio.create_task_group() as tasks:
        for _ in range(4):
            tasks.start_soon(workers.run_step, both.wait, 0)
    assert not both.broken


async def test_a_claim_on_all_cores_runs_alone_and_only_more_urgent_steps_overtake_it():
    cores, running, done = workers.Cores(2), set(), {}

    async def hold(name, deadline):
        done[name] = anyio.Event()
        async with cores.claim(deadline, shared=name != "whole"):
            running.add(name)
            await done[name].wait()
            running.remove(name)

    async def after(action, *arguments):
        action(*arguments)
        await anyio.wait_all_tasks_blocked()
        return set(running)

    async with anyio.create_task_group() as tasks:
        assert await after(tasks.start_soon, hold, "first", 1) == {"first"}
        assert await after(tasks.start_soon, hold, "whole", 5) == {"first"}
        assert await after(tasks.start_soon, hold, "relaxed", 9) == {"first"}
        assert await after(tasks.start_soon, hold, "urgent", 2) == {"first", "urgent"}
        assert await after(tasks.start_soon, hold, "third", 3) == {"first", "urgent"}
        assert await after(done["first"].set) == {"urgent", "third"}
        assert await after(done["urgent"].set) == {"third"}
        assert await after(done["third"].set) == {"whole"}
        assert await after(done["whole"].set) == {"relaxed"}
        done["relaxed"].set()


async def test_a_waiter_that_gives_up_lets_in_the_steps_behind_it():
    cores, entered = workers.Cores(2), []

    async def enter(deadline, shared):
        async with cores.claim(deadline, shared=shared):
            entered.append(deadline)

    async with cores.claim(0, shared=True), anyio.create_task_group() as tasks:
        async with anyio.create_task_group() as impatient:
            impatient.start_soon(enter, 1, False)
            tasks.start_soon(enter, 2, True)
            await anyio.wait_all_tasks_blocked()
            assert not entered
            impatient.cancel_scope.cancel()
        await anyio.wait_all_tasks_blocked()
        assert entered == [2]


@pytest.mark.parametrize("cancel_after_grant", [False, True])
async def test_a_cancelled_waiter_does_not_keep_the_cores(cancel_after_grant):
    async with anyio.create_task_group() as tasks:
        async with workers.cores().claim(0):
            tasks.start_soon(workers.run_step, int, 1.0)
            await anyio.wait_all_tasks_blocked()
            if not cancel_after_grant:
                tasks.cancel_scope.cancel()
                with anyio.CancelScope(shield=True):
                    await anyio.wait_all_tasks_blocked()
        tasks.cancel_scope.cancel()
    with anyio.fail_after(10):
        assert await workers.run_spare_step(lambda: 7) == 7


async def test_the_llm_does_not_slip_in_between_a_voices_windows():
    order = []
    async with anyio.create_task_group() as tasks:
        async with workers.cores().claim(0):
            tasks.start_soon(workers.run_spare_step, lambda: order.append("llm"))
            await anyio.wait_all_tasks_blocked()
        for _ in range(3):
            await anyio.lowlevel.checkpoint()
            await workers.run_step(lambda: order.append("voice"), 0)
    assert order == ["voice", "voice", "voice", "llm"]


async def test_idle_steps_wait_for_voices_and_for_every_step_of_the_llm():
    order = []

    async def write():
        for _ in range(3):
            await workers.run_spare_step(lambda: order.append("llm"))

    async with anyio.create_task_group() as tasks, workers.cores().claim(0):
        for _ in range(2):
            tasks.start_soon(workers.run_idle_step, lambda: order.append("idle"))
        await anyio.wait_all_tasks_blocked()
        tasks.start_soon(write)
        tasks.start_soon(workers.run_step, lambda: order.append("voice"), 9.0)
        await anyio.wait_all_tasks_blocked()
    assert order == ["voice", "llm", "llm", "llm", "idle", "idle"]
