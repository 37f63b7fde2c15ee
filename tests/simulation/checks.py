"""What must hold in every conversation, whatever went wrong in it."""

import re
from collections import Counter

from firstword.agent.tools.calls import UNFINISHED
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
    meant, written = words_of(script), words_of(turn.reply)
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
    require(list(dict.fromkeys(told)) == list(dict.fromkeys(sounded)), "history", "heard", told, "but played", played)


def history(messages, responses):
    """It holds what was heard of each response, after its prompt. One that failed unheard may lack the prompt."""
    kept = [each for each in responses if each.options.remember]
    stored = [
        word for message in messages if message["role"] == "assistant" for word in words_of(message["content"] or "")
    ]
    heard = [word for each in kept for word in words_of(each.heard)]
    texts = {
        word for each in kept if not each.from_llm for word in words_of(each.turn.prompt)
    }  # may be said in mid-reply
    in_order = [[word for word in words if word not in texts] for words in (stored, heard)]
    require(sorted(stored) == sorted(heard) and in_order[0] == in_order[1], "history", stored, "but heard was", heard)
    prompts = iter(message["content"] for message in messages if message["role"] == "user")
    answered = [each.prompt for each in kept if each.from_llm and each.prompt and each.turn.heard]
    asked = [prompt["content"] for prompt in {id(prompt): prompt for prompt in answered}.values()]
    require(all(prompt in prompts for prompt in asked), "history", "it lacks one of", asked, messages)


def taken_back(messages, responses):
    for response in responses:
        require(not response.ran_tool, "history", "taken back after a tool ran", response.turn)
        require(not any(message is response.prompt for message in messages), "history", "a fragment is in", messages)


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
