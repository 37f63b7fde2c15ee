"""A transcriber that works during speech, and the end-of-turn model, as a session uses them."""

import anyio
import pytest

from firstword.agent.hearing import silero, smart_turn
from firstword.agent.session import UserTranscript
from tests.agent.hearing.fakes import Talk, loudness, transcriber, user
from tests.fakes import on_virtual_clock, scripted


@pytest.fixture(autouse=True)
def _without_silero(monkeypatch):
    monkeypatch.setattr(silero, "speech_probability", lambda: loudness)


class Incremental:
    """Its first words at a pause may be `misheard`."""

    def __init__(self, misheard=None):
        self._read, self._misheard = transcriber(0.06), misheard

    async def __call__(self, samples):
        raise AssertionError("it is given only utterances")

    def start_transcription(self):
        return self

    async def draft(self, samples):
        return await self._read(samples)

    async def final(self, samples):
        text, misheard, self._misheard = await self._read(samples), self._misheard, None
        return misheard or text


def with_logits(monkeypatch, *logits):
    async def logit(self, samples):
        await anyio.sleep(0.03)
        return remaining.pop(0)

    remaining = list(logits)
    monkeypatch.setattr(smart_turn.SmartTurn, "available", True)
    monkeypatch.setattr(smart_turn.SmartTurn, "logit", logit)


@on_virtual_clock
async def test_words_are_shown_as_they_come():
    talk, shown = Talk(transcriber=Incremental()), []
    async with talk.agent as agent:
        with agent.session.observing(lambda event: isinstance(event, UserTranscript) and shown.append(event)):
            await agent.talk(user("one two three four five six"), on_status=talk.statuses.append)
    *drafts, final = shown
    assert final == UserTranscript("one two three four five six.", final=True)
    assert len(drafts) >= 3 and all(final.text.startswith(draft.text[:-1]) for draft in drafts)
    assert drafts[1].text in {status.draft for status in talk.statuses}


@pytest.mark.parametrize(
    ("misheard", "requests", "ttfaw_ms"), [(None, 1, 320), ("Open the door!", 1, 320), ("open the doll", 2, 405)]
)
@on_virtual_clock
async def test_the_llm_is_asked_at_the_first_quiet_frame_and_its_answer_stands_if_the_words_do(
    misheard, requests, ttfaw_ms, monkeypatch
):
    with_logits(monkeypatch, 6)
    talk = await Talk(transcriber=Incremental(misheard)).hear(user("open the door", 1))
    [turn] = talk.turns
    assert (turn.prompt, turn.speculations, len(talk.llm.requests)) == ("open the door.", requests, requests)
    assert talk.said == ["open the door.", "Here is your answer."]
    assert turn.ttfaw_ms == pytest.approx(ttfaw_ms, abs=30)
    assert (sum(turn.waits.values()), turn.waits["other"]) == pytest.approx((turn.ttfaw_ms, 0), abs=0.1)


@pytest.mark.parametrize(("patience", "turns"), [(0.5, 1), (0.0, 2)])
@on_virtual_clock
async def test_a_doubtful_pause_is_waited_out_unless_patience_is_low(monkeypatch, patience, turns):
    with_logits(monkeypatch, 0.6, 6)
    talk = Talk(scripted("Done."), transcriber=Incremental(), patience=patience)
    await talk.hear(user("book a table", 0.8, "near home", 1))
    assert len(talk.turns) == turns


@on_virtual_clock
async def test_where_drafts_get_no_time_the_words_are_worked_out_once(monkeypatch):
    class Busy(Incremental):
        finals = 0

        async def draft(self, samples):
            return None

        async def final(self, samples):
            self.finals += 1
            return await super().final(samples)

    with_logits(monkeypatch, 6)
    talk = await Talk(transcriber=(busy := Busy())).hear(user("one two three four five six seven", 1))
    assert (talk.said[0], busy.finals) == ("one two three four five six seven.", 1)


@on_virtual_clock
async def test_the_end_of_turn_model_works_beside_the_transcriber(monkeypatch):
    async def logit(self, samples):
        await anyio.sleep(0.6)
        return 6

    monkeypatch.setattr(smart_turn.SmartTurn, "available", True)
    monkeypatch.setattr(smart_turn.SmartTurn, "logit", logit)
    talk = await Talk(scripted("Done.", first_s=0), transcriber=transcriber(0.6)).hear(user("open the door", 2))
    assert talk.turns[0].ttfaw_ms == pytest.approx(830, abs=50)
