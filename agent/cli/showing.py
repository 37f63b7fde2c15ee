"""Shows a session's events for as long as there is somewhere to show them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from firstword.agent.session import Event, Session


@contextmanager
def showing(session: Session, show: Callable[[Event], None]) -> Iterator[None]:
    """A session outlives an observer that fails, but a command whose own output is closed or full must end."""
    faults: list[OSError] = []

    def observe(event: Event) -> None:
        try:
            if not faults:
                show(event)
        except OSError as error:
            faults.append(error)
            scope.cancel()

    with session.observing(observe), anyio.CancelScope() as scope:
        yield
    if faults:
        raise faults[0]
