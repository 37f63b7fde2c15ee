import pytest

from firstword.pipeline.text import ReasoningFilter


@pytest.mark.parametrize(
    ("stream", "reply"),
    [
        ("<think>Plan it.</think>\n\nHello there.", "Hello there."),
        ("<REASONING>a < b</REASONING> Yes.", "Yes."),
        ("One. <thinking>Hm.</thinking> Two.", "One.  Two."),
        ("Open. <think>Never closed", "Open. "),
        ("</think>\nHello.", "Hello."),
        ("<think>a </thinking> b</think>c", "c"),
        ("[THINK]Hm.[/THINK]Yes.", "Yes."),
        (" a <b>thin</b> <thin", " a <b>thin</b> <thin"),
    ],
)
def test_reasoning_split_across_tokens_is_removed(stream, reply):
    reasoning = ReasoningFilter()
    assert "".join(map(reasoning.feed, stream)) + reasoning.close() == reply


def test_other_text_is_not_delayed():
    reasoning = ReasoningFilter()
    assert [reasoning.feed(token) for token in ["If", " 3 < 5", " [a]", "<th", "e"]] == [
        "If",
        " 3 < 5",
        " [a]",
        "",
        "<the",
    ]
