"""What must hold in every conversation, whatever went wrong in it."""

import re
from collections import Counter

from firstword.agent.tools import UNFINISHED
from tests.simulation.world import words_of

UNSURE = (0.35, 0.6)  # fades blur how much of a word was played, so near one half it may count either way


class Violation(AssertionError):
    def __init__(self, check, detail):
        super().__init__(f"{check}: {detail}")
        self.check = check


def require(holds, check, *details):
    if not holds:
        raise Violation(check, details)


def words(turn, script, played, *, may_fail):
    """No word is lost, doubled or out of order, between the LLM and the reply or between that and the speaker."""
    meant, written = words_of(" ".join(text for text, _ in script)), words_of(turn.reply)
    sounded = [word for word, share in played if share > UNSURE[1]]
    require(" ".join(meant).startswith(" ".join(written)), "words", "written", written, "of", meant)
    require(all(share < 1.1 for _, share in played), "words", "drawn out", played)
    require(may_fail or not turn.error, "words", "a sound backend was left unused", turn.error)
    if not turn.error and not turn.interrupted:
        require(sounded == written == meant, "words", "played", played, "of", meant)
    elif turn.error:  # a sentence that every voice failed on is left out
        rest = iter(written)
        require(all(word in rest for word in sounded), "words", "played", played, "of", written)


def heard(turn, played):
    told = words_of(turn.heard)
    sounded = [word for word, share in played if share > UNSURE[1] or (share > UNSURE[0] and word in told)]
    require(told == list(dict.fromkeys(sounded)), "history", "heard", told, "but played", played)


def history(messages, turns):
    """It holds each prompt and what was heard of its answer. A turn that failed unheard may be left out."""
    exchanges = []
    for message in messages:
        if message["role"] == "user":
            exchanges.append((message["content"], []))
        elif message["role"] == "assistant":
            exchanges[-1][1].extend(words_of(message["content"] or ""))
    require(_accounts_for(exchanges, turns), "history", exchanges, [(turn.prompt, turn.heard) for turn in turns])


def _accounts_for(exchanges, turns):
    if not turns:
        return not exchanges
    turn, *later = turns
    if exchanges[:1] == [(turn.prompt, words_of(turn.heard))] and _accounts_for(exchanges[1:], later):
        return True
    return bool(turn.error) and not turn.heard and _accounts_for(exchanges, later)


def waits(turn, played):
    require(turn.ttfaw_ms is not None or not played, "waits", "no time for", played)
    require(abs(sum(turn.waits.values()) - (turn.ttfaw_ms or 0)) < 0.1, "waits", turn.ttfaw_ms, turn.waits)
    require(min([turn.stall_ms, *turn.waits.values()]) > -0.5, "waits", turn.stall_ms, turn.waits)


def paired(messages):
    """Each call is followed at once by its one result, as servers demand."""
    awaited = []
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            require(awaited[:1] == [message["tool_call_id"]], "tools", "a stray result in", messages)
            del awaited[0]
        else:
            require(not awaited, "tools", "no result for", awaited)
            awaited = [call["id"] for call in message.get("tool_calls", ())]


def tools(messages, world):
    for conversation in (messages, *world.requests):
        paired(conversation)
    results = Counter(message["tool_call_id"] for message in messages if message["role"] == "tool")
    require(
        all(count == 1 == results[key] for key, count in world.tool_runs.items()), "tools", world.tool_runs, results
    )
    require(not any(message["content"] == UNFINISHED for message in messages), "tools", "unfinished", messages)


def idle(world, pattern):
    busy = [name for name, count in world.at_work.items() if count and re.fullmatch(pattern, name)]
    require(not busy, "tasks", busy)
