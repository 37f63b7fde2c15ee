import math
import threading

import anyio
import pytest

from firstword.pipeline.inference import workers

pytestmark = pytest.mark.anyio


async def test_steps_run_off_the_event_loop():
    assert await workers.run_step(threading.get_ident, 0) != threading.get_ident()


async def test_the_listener_who_would_run_dry_first_goes_first_and_the_llm_last():
    order = []
    async with anyio.create_task_group() as tasks, workers.cores().claim(0):
        tasks.start_soon(workers.run_spare_step, lambda: order.append("llm"))
        await anyio.wait_all_tasks_blocked()
        tasks.start_soon(workers.run_step, lambda: order.append("relaxed"), 9.0)
        tasks.start_soon(workers.run_step, lambda: order.append("urgent"), 1.0)
        await anyio.wait_all_tasks_blocked()
    assert order == ["urgent", "relaxed", "llm"]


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
        assert await workers.run_step(lambda: 7, math.inf) == 7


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
