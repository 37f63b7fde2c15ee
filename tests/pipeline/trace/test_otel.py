import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from firstword.pipeline.trace import Record, Turn, export_spans


@pytest.fixture
def exported():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def export(turn):
        export_spans(turn, provider.get_tracer("test"))
        return exporter.get_finished_spans()

    return export


def test_the_waits_are_children_of_the_turn_end_to_end(exported):
    turn = Turn(prompt="secret", reply="secret", ttfaw_ms=250.0, waits={"llm_first_token": 200.0, "tts": 50.0})
    turn.started = 1000.0
    *waits, root = spans = exported(Record(turn))
    assert [(span.name, span.start_time / 1e6 - 1e6, span.end_time / 1e6 - 1e6) for span in spans] == [
        ("llm_first_token", 0, 200),
        ("tts", 200, 250),
        ("firstword.turn", 0, 250),
    ]
    assert {span.parent.span_id for span in waits} == {root.context.span_id}
    assert root.attributes["firstword.ttfaw_ms"] == 250
    assert not any("secret" in span.to_json() for span in spans)


def test_a_failed_turn_is_an_error_span(exported):
    [root] = exported(Turn(error="secret"))
    assert root.status.status_code is StatusCode.ERROR
    assert "secret" not in root.to_json()
