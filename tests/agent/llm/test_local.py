import os
import subprocess
import sys
from itertools import chain, repeat

import anyio
import numpy as np
import pytest

from firstword.agent.llm import choose_llm
from firstword.agent.llm.convert import converted
from firstword.agent.llm.generator import LOOP_TOKENS, TextGenerator, choose_token
from firstword.agent.llm.local import own_cache
from firstword.pipeline.inference import workers
from firstword.pipeline.inference.decoder import STEP_TOKENS, Decoder, _shared_length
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

    def counted(decoder, tokens):
        before = list(decoder._tokens)
        logits = step(decoder, tokens)
        counts.append(len(decoder._tokens) - _shared_length(before, decoder._tokens))
        return logits

    monkeypatch.setattr(Decoder, "step", counted)
    return counts


@pytest.fixture(scope="module")
def generator():
    return TextGenerator(converted(SMALL_MODEL), max_tokens=40)


def written_when_the_model_picks(generator, text):
    tokenizer = generator._prompts.tokenizer
    picks = chain(tokenizer.encode(text).ids, repeat(tokenizer.token_to_id("<|im_end|>")))

    class Scripted:
        def step(self, tokens):
            return (np.arange(tokenizer.get_vocab_size()) == next(picks)).astype(np.float32)

    return list(generator.reply(Scripted(), [FRANCE], 0))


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
    assert sum(steps) <= 3
    steps.clear()
    assert "Tokyo" in await answer(llm, *history, JAPAN)
    assert steps[0] < 20 and set(steps[1:]) == {1}


async def test_a_cancelled_prepare_stops_and_its_work_is_kept(llm, steps):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(llm.prepare, LONG)
        while not steps:
            await anyio.lowlevel.checkpoint()
        tasks.cancel_scope.cancel()
    assert len(steps) <= 2
    await llm.prepare(LONG)
    assert sum(steps) == len(llm._generator._expected)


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


def test_characters_split_across_tokens_come_out_whole(generator):
    pieces = written_when_the_model_picks(generator, "Zoë 🦜 鸚鵡")
    assert "" in pieces
    assert "".join(pieces) == "Zoë 🦜 鸚鵡"


def test_near_its_limit_a_reply_ends_with_a_sentence(generator):
    story = " ".join(f"Box {n} weighs {n}.5 tons." for n in range(9))
    assert "".join(written_when_the_model_picks(generator, story)).endswith("Box 3 weighs 3.5 tons.")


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
