"""The server's figures: recent percentiles for anyone, and running totals for Prometheus. Neither holds any text."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from firstword.pipeline.trace.turn import Turn, rounded

WINDOW_S = 15
MOST_TURNS = 2_000  # kept for each route
MOST_NAMES = 64  # of waits, which plug-ins may make up; any more count as `other`
ROUTES = ("realtime", "speech")
BUCKETS_S = (0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2.5, 5, 10, 30)


class Timed(NamedTuple):
    ended: float
    estimated: bool
    stages: dict[str, float]


class Watch:
    def __init__(self, region: str = "local", *, clock: Callable[[], float] = time.monotonic) -> None:
        self._region, self._clock = region, clock
        self._recent: dict[str, deque[Timed]] = {}
        self._names: set[str] = set()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        named: dict[str, Any] = {"namespace": "firstword", "registry": registry}
        by_route = ("region", "route")
        self._stages = Histogram("stage_seconds", "Turns' times.", (*by_route, "stage"), buckets=BUCKETS_S, **named)
        self._turns = Counter("turns", "Turns that have ended.", (*by_route, "outcome"), **named)
        self._refused = Counter("refused", "Sessions refused while cold, full or draining.", by_route, **named)
        self.sessions = Gauge("sessions", "Open sessions and speech requests.", ["region"], **named).labels(region)
        self.capacity = Gauge("max_sessions", "The most sessions admitted.", ["region"], **named).labels(region)
        for route in ROUTES:
            self.expect(route)

    def expect(self, route: str) -> None:
        """A counter that starts at 0 shows its first rise."""
        self._refused.labels(self._region, route)
        for outcome in ("completed", "interrupted", "failed"):
            self._turns.labels(self._region, route, outcome)

    def note(self, turn: Turn, route: str, last_byte_ms: float | None = None) -> None:
        """Count a turn that has ended. One that failed or was never audible is in no percentile."""
        outcome = "failed" if turn.error else "interrupted" if turn.interrupted else "completed"
        self._turns.labels(self._region, route, outcome).inc()
        if turn.error or turn.ttfaw_ms is None:
            return
        whole = {
            "ttfaw": turn.ttfaw_ms,
            "stall": turn.stall_ms,
            "first_byte": turn.first_byte_ms,
            "last_byte": last_byte_ms,
        }
        stages = {name: ms for name, ms in whole.items() if ms is not None}
        for wait, ms in turn.waits.items():
            if len(self._names) < MOST_NAMES and wait not in whole:
                self._names.add(wait)
            name = wait if wait in self._names else "other"
            stages[name] = stages.get(name, 0.0) + ms
        for name, ms in stages.items():
            self._stages.labels(self._region, route, name).observe(max(0.0, ms) / 1000)
        self._recent.setdefault(route, deque(maxlen=MOST_TURNS)).append(Timed(self._clock(), turn.estimated, stages))

    def refused(self, route: str) -> None:
        self._refused.labels(self._region, route).inc()

    def latency(self) -> dict[str, Any]:
        since = self._clock() - WINDOW_S
        recent = {route: [turn for turn in turns if turn.ended > since] for route, turns in self._recent.items()}
        summaries = {route: _summary(turns) for route, turns in recent.items() if turns}
        return {"window_s": WINDOW_S, "regions": {self._region: summaries}}


def _summary(turns: list[Timed]) -> dict[str, Any]:
    stages = {}
    for name in dict.fromkeys(name for turn in turns for name in turn.stages):
        # As in the profiler, a wait that a turn did not have counts as 0. A byte that never came is left out.
        had = [turn for turn in turns if name in turn.stages] if name in ("first_byte", "last_byte") else turns
        stages[name] = percentiles([turn.stages.get(name, 0.0) for turn in had])
    return {"turns": len(turns), "estimated": sum(turn.estimated for turn in turns), "stages": stages}


def percentiles(times_ms: list[float]) -> dict[str, float]:
    figures = np.percentile(times_ms, (50, 95, 99))
    return {name: rounded(float(ms)) for name, ms in zip(("p50", "p95", "p99"), figures, strict=True)}


async def latency(request: Request) -> Response:
    return JSONResponse(request.app.state.engine.watch.latency(), headers={"Cache-Control": "no-store"})


async def metrics(request: Request) -> Response:
    engine = request.app.state.engine
    engine.watch.sessions.set(engine.sessions)
    engine.watch.capacity.set(engine.max_sessions)
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(engine.watch.registry), headers={"Content-Type": content_type})


routes = [Route("/api/public/latency", latency), Route("/metrics", metrics)]
