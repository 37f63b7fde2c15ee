from starlette.routing import BaseRoute

from firstword.pipeline.trace import Turn

routes: list[BaseRoute] = []


class Watch:
    def __init__(self, region: str) -> None:
        self.region = region

    def refused(self, route: str) -> None:
        pass

    def note(self, turn: Turn, *, route: str, last_byte_ms: float | None = None) -> None:
        pass
