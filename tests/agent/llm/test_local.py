import os
import subprocess
import sys
from itertools import chain, repeat

import anyio
import numpy as np
import pytest

from firstword.agent.llm import choose_llm
from firstword.agent.llm.convert import converted
from firstword.agent.llm.embedded_model import EmbeddedModel
from firstword.agent.llm.generation import LOOP_TOKENS, Generation, choose_token
from firstword.agent.llm.local import own_cache
from firstword.agent.llm.remote import PromptTooLong
from firstword.pipeline.inference import workers
from firstword.pipeline.inference.decoder import STEP_TOKENS, Decoder, _shared_length
from firstword.pipeline.trace.marks import Marks
from tests.agent.llm.helpers import SMALL_MODEL, SYSTEM, answer, assistant, interrupt, items, user

pytestmark = pytest.mark.anyio

FRANCE, JAPAN = user("What is the capital of France?"), user("What is the capital of Japan?")
LONG = [SYSTEM, user("Here is my list: " + "apples, pears, " * 25), assistant("Thank you, I have noted all of that.")]


@pytest.fixture
async def llm():
    async with choose_llm(f"local:{SMALL_MODEL}", max_tokens=16) as llm:
        yield llm


@pytest.fixture
def steps(monkeypatch):
    """How many tokens each run of the model reads."""
    counts = []
    step = Decoder.step

    def counted(decoder, tokens, *most):
        before = list(decoder._tokens)
        logits = step(decoder, tokens, *most)
        counts.append(len(decoder._tokens) - _shared_length(before, decoder._tokens))
        return logits

    monkeypatch.setattr(Decoder, "step", counted)
    return counts


@pytest.fixture(scope="module")
def model():
    return EmbeddedModel(converted(SMALL_MODEL))


def written_when_the_model_picks(model, text):
    tokenizer = model.prompts.tokenizer
    picks = chain(tokenizer.encode(text).ids, repeat(tokenizer.token_to_id("<|im_end|>")))

    class Scripted:
        def step(self, tokens, most):
            return (np.arange(tokenizer.get_vocab_size()) == next(picks)).astype(np.float32)

    return list(Generation(model, Scripted(), 40, 0).steps([FRANCE], []))


async def test_the_answer_is_right_every_time(llm):
    for _ in range(2):
        assert "Paris" in await answer(llm, SYSTEM, FRANCE)
        assert "Tokyo" in await answer(llm, SYSTEM, JAPAN)


async def test_a_prepared_turn_reads_only_its_own_words_even_after_an_interruption(llm, steps):
    await llm.prepare(LONG)
    assert sum(steps) > 100 and max(steps) <= STEP_TOKENS
    steps.clear()
    await interrupt(llm, *LONG, FRANCE)
    assert len(steps) == 1

    history = [*LONG, FRANCE, assistant("The")]
    steps.clear()
    await llm.prepare(history)
    assert sum(steps) <= 6  # the reply, its end, and the start of the next question
    steps.clear()
    assert "Tokyo" in await answer(llm, *history, JAPAN)
    assert steps[0] < 20 and set(steps[1:]) == {1}


async def test_a_draft_is_read_as_it_grows_after_a_greeting_and_retrieved_context(llm, steps):
    before = [SYSTEM, assistant("Hello, what would you like to know?")]
    await llm.prepare(before)
    read = sum(steps)
    before.append({"role": "system", "content": "The user likes short answers."})
    for draft in ["What is", "What is the cap.", "What is the capital of"]:
        steps.clear()
        await llm.prepare([*before, user(draft)])
        assert 0 < sum(steps) < read / 2
    assert sum(steps) == 2
    steps.clear()
    assert "Paris" in await answer(llm, *before, FRANCE)
    assert steps[0] == len(llm._cache.model.prompts.encode(" France?<|im_end|>\n<|im_start|>assistant\n"))


@pytest.mark.parametrize("words", [2020, 5000, 200_000])
async def test_a_prompt_past_the_context_is_refused_unread_and_costs_the_next_turn_nothing(llm, steps, words):
    before, long = [SYSTEM, JAPAN, assistant("Tokyo.")], user("word " * words)
    await llm.prepare(before)
    steps.clear()
    await llm.prepare([{**long, "role": "system"}, long])
    await llm.prepare([*before, long])
    with pytest.raises(PromptTooLong, match=f"has room for {llm.context_tokens}.*; shorten it"):
        await answer(llm, *before, long)
    assert not steps
    assert "Paris" in await answer(llm, *before, long, FRANCE)  # a client may leave it in the conversation
    assert steps[0] < 16 and set(steps[1:]) == {1}


async def test_it_states_its_context_once_entered(llm):
    assert (choose_llm("local").context_tokens, llm.context_tokens) == (None, 2048 - 16)


async def test_tokens_are_counted_even_in_an_interrupted_reply(llm):
    with (whole := Marks(anyio.current_time)).current():
        pieces = await items(llm, SYSTEM, FRANCE)
    with (cut := Marks(anyio.current_time)).current():
        await interrupt(llm, SYSTEM, FRANCE)
    prompt = llm._cache.model.prompts.question([SYSTEM, FRANCE], 100)
    assert whole.usage == {"input_tokens": len(prompt), "output_tokens": len(pieces)}
    assert cut.usage == {"input_tokens": len(prompt), "output_tokens": 1}


async def test_a_cancelled_prepare_stops_and_its_work_is_kept(llm, steps):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(llm.prepare, LONG)
        while not steps:
            await anyio.lowlevel.checkpoint()
        tasks.cancel_scope.cancel()
    assert len(steps) <= 2
    await llm.prepare(LONG)
    assert sum(steps) == len(llm._cache.expected)


async def test_no_step_runs_until_a_token_is_asked_for_and_the_cores_are_free(llm, steps):
    stream = llm([SYSTEM, FRANCE])
    await anext(stream)
    done = len(steps)
    await anyio.sleep(0.05)
    async with anyio.create_task_group() as tasks, workers.cores().claim(0):
        tasks.start_soon(anext, stream)
        await anyio.sleep(0.05)
        assert len(steps) == done
    assert len(steps) == done + 1
    await stream.aclose()


async def test_interleaved_replies_do_not_mix_or_read_their_prompts_twice(llm, steps):
    streams, texts = [llm([SYSTEM, FRANCE]), llm([SYSTEM, JAPAN])], ["", ""]
    for _ in range(17):
        for n, stream in enumerate(streams):
            texts[n] += await anext(stream, "")
    assert "Paris" in texts[0] and "Tokyo" in texts[1]
    assert sum(count > 1 for count in steps) <= 4


async def test_a_reply_is_bounded(llm):
    assert 10 <= len(await items(llm, user("Write a long story about a dragon."))) <= 16


def test_characters_split_across_tokens_come_out_whole(model):
    pieces = written_when_the_model_picks(model, "Zoë 🦜 鸚鵡")
    assert "" in pieces
    assert "".join(pieces) == "Zoë 🦜 鸚鵡"


def test_near_its_limit_a_reply_ends_with_a_sentence(model):
    story = " ".join(f"Box {n} weighs {n}.5 tons." for n in range(9))
    assert "".join(written_when_the_model_picks(model, story)).endswith("Box 3 weighs 3.5 tons.")


def test_a_loop_is_broken():
    written = []
    for _ in range(LOOP_TOKENS + 1):
        written.append(choose_token(np.array([0, 2, 1], np.float32), written, 0))
    assert written == [1] * LOOP_TOKENS + [2]


def test_a_temperature_draws_in_proportion():
    draws = [choose_token(np.log(np.array([0.1, 0.9], np.float32)), [], 2) for _ in range(2000)]
    assert np.mean(draws) == pytest.approx(0.75, abs=0.06)


def test_once_converted_it_needs_neither_the_hub_nor_its_cache(tmp_path):
    converted(SMALL_MODEL)
    code = f"""
import anyio, sys
from firstword.agent.llm import choose_llm
async def main():
    async with choose_llm("local:{SMALL_MODEL}") as llm:
        print("".join([text async for text in llm([{FRANCE}])]))
    assert not {{"huggingface_hub", "onnx", "safetensors"}} & set(sys.modules)
anyio.run(main)
"""
    offline = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    result = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Paris" in result.stdout


async def test_a_whole_question_is_likelier_to_end_than_part_of_one(llm):
    whole = await llm.chance_of_ending([SYSTEM, user("What is the capital of France")])
    part = await llm.chance_of_ending([SYSTEM, user("What is the capital")])
    assert 0 <= part < 0.05 < 0.5 < whole <= 1


async def test_a_request_is_likelier_to_end_the_message_than_what_leads_up_to_one(llm):
    request = await llm.chance_of_ending([SYSTEM, user("What is the capital of France?")])
    lead_in = await llm.chance_of_ending([SYSTEM, user("I need some advice about buying a house.")])
    assert lead_in < 0.15 < 0.5 < request


async def test_judging_an_ending_neither_depends_on_the_conversation_nor_makes_it_be_read_again(llm, steps):
    await llm.prepare(LONG)
    alone = await llm.chance_of_ending([user("Call my mother")])
    assert await llm.chance_of_ending([*LONG, user("Call my mother")]) == pytest.approx(alone, rel=0.2)
    steps.clear()
    await llm.prepare(LONG)
    assert sum(steps) == 0


async def test_each_conversation_keeps_its_own_cache_and_starts_from_the_shared_one(llm, steps):
    await llm.prepare([SYSTEM])
    answers, opening = {}, sum(steps)

    async def converse(question, capital):
        with own_cache():
            answers[capital] = await answer(llm, SYSTEM, question)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(converse, FRANCE, "Paris")
        tasks.start_soon(converse, JAPAN, "Tokyo")
    assert [capital in text for capital, text in answers.items()] == [True, True]
    assert max(steps[1:]) < opening

    mine = [SYSTEM, user("Remember apples, pears, plums and figs."), assistant("I will.")]
    with own_cache():
        await llm.prepare(mine)
        await converse(JAPAN, "Tokyo")
        steps.clear()
        await llm.prepare(mine)
    assert sum(steps) == 0
