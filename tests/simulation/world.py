"""The backends of one simulated conversation. Each draws its delays and faults from the conversation's seed.

Every word that a voice says is a steady level of its own, so what was played can be read back from the sink.
"""

import itertools
import random
import re
from collections import Counter
from contextlib import contextmanager

import anyio
import numpy as np

from firstword.agent import Session, tool
from firstword.agent.hearing.words import plain
from firstword.agent.llm.fallback import CONTINUE
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.contracts import ToolCall, WordTime
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import stage

WORD_S = 0.2
LOWEST, RATIO, LEVELS = 0.02, 1.1, 40  # far enough apart for a telephone line
VOCABULARY = ["".join(letters) for letters in itertools.product("bdfgkl", "aou", "mnpr", "ao")]
STOCK = "Thank you."  # said again and again, for the phrase cache
HOLDING = "Hold on."


def words_of(text):
    return re.findall(r"[a-z']+", text.lower())


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.said = []
        """Each word that a voice began, by its level."""
        self.scripts = {}
        self.requests = []
        self.tool_runs = Counter()
        self.at_work = Counter()
        self.with_tools = self.chance(0.35)
        self.polite = self.chance(0.2)
        """Whether every answer opens with the same words, as the phrase cache needs."""
        self.desks = []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def moment(self, latest_s):
        """On a coarse grid, so that things often happen at the same instant."""
        return self.random.randrange(round(latest_s * 20) + 1) / 20

    @contextmanager
    def working(self, name):
        self.at_work[name] += 1
        try:
            yield
        finally:
            self.at_work[name] -= 1

    def script(self, prompt):
        """The answer to a prompt: the text of each round, and the tool calls that end it. No word comes twice."""
        prompt = plain(prompt)  # a speculation stands if only a cough has been added
        if prompt not in self.scripts:
            words = iter(self.random.sample(VOCABULARY, 30))
            rounds = self.pick(1, 2, 2, 3) if self.with_tools else 1
            texts = [" ".join(self._sentence(words) for _ in range(self.pick(0, 1, 1, 2))) for _ in range(rounds)]
            forms = (texts[-1], texts[-1], f"{STOCK} {texts[-1]}", f"{texts[-1]} {STOCK}")
            texts[-1] = (forms[2] if self.polite else self.pick(*forms)).strip()
            counts = [*(self.pick(1, 1, 2) for _ in texts[1:]), 0]
            self.scripts[prompt] = [*zip(texts, counts, strict=True)]
        return self.scripts[prompt]

    def _sentence(self, words):
        text = " ".join(next(words) + self.pick("", "", "", ",") for _ in range(self.random.randint(1, 5)))
        return text.rstrip(",").capitalize() + self.pick(".", ".", "!", "?")

    def tools(self):
        """One that may be slow, may fail, and may do anything that a session offers."""

        @tool(say=self.pick(None, HOLDING), after_s=self.pick(0, 0.3, 1), background=self.chance(0.15))
        async def look_up(key: str, session: Session) -> str:
            self.tool_runs[key] += 1
            with self.working("tool"):
                await anyio.sleep(self.pick(0, 0.05, 0.5, 2, 7, 1000))
                match self.pick("", "", "", "fail", "say", "hand over", "hand over", "hang up"):
                    case "fail":
                        raise self.pick(RuntimeError, SystemExit)("no such thing")
                    case "say":
                        await session.say("One moment.")
                    case "hand over":
                        session.hand_over(self.pick(*self.desks))
                    case "hang up":
                        session.hang_up()
            return "found"

        return [look_up] if self.with_tools else []

    def level(self, number):
        """The levels come round again, in both signs."""
        return LOWEST * RATIO ** (number // 2 % LEVELS) * (-1) ** number

    def words_in(self, samples, rate):
        """Each word in some audio that was played, and the share of it that is there."""
        steps = np.log(np.maximum(np.abs(samples), 1e-6) / LOWEST) / np.log(RATIO)
        codes = np.where(np.abs(steps - np.rint(steps)) < 0.4, 2 * np.rint(steps) + (samples < 0), -1).astype(int)
        edges = [0, *(np.flatnonzero(np.diff(codes)) + 1), len(codes)]
        runs = [(codes[a], b - a) for a, b in itertools.pairwise(edges) if b - a > rate / 180 and codes[a] >= 0]
        last = len(self.said) - 1
        return [
            (
                words_of(self.said[last - (last - code) % (2 * LEVELS)])[0],
                round(float(sum(count for _, count in run) / rate / WORD_S), 2),
            )
            for code, run in itertools.groupby(runs, key=lambda run: run[0])
        ]


class Backend:
    """`frailty` is the chance that a call goes wrong. One without any also keeps every deadline."""

    def __init__(self, world, frailty):
        self.world, self.frailty = world, frailty

    async def __aenter__(self):
        await anyio.sleep(self.world.pick(0, 0.1))
        if self.world.chance(self.frailty / 4):
            raise OSError("cannot load")
        self.world.at_work["open backend"] += 1

    async def __aexit__(self, *_):
        self.world.at_work["open backend"] -= 1

    def steps_to_fault(self, most):
        return self.world.random.randrange(most) if self.world.chance(self.frailty) else -1

    async def break_down(self):
        match self.world.pick("raise", "raise", "hang", "dawdle"):
            case "raise":
                raise self.world.pick(RuntimeError, FirstwordError, TimeoutError)("it broke")
            case "hang":
                await anyio.sleep_forever()
        await anyio.sleep(self.world.moment(2))


class LLM(Backend):
    async def __call__(self, messages, tools=()):
        world = self.world
        world.requests.append(messages)
        with world.working("trial" if messages[0]["content"] == "Hi!" else "LLM"):
            await anyio.sleep(world.moment(0.3))
            fault, token_s = self.steps_to_fault(12), world.pick(0, 0, 0.05, 0.25)
            for number, item in enumerate([*self._items(messages), None]):
                if number == fault:
                    while world.chance(0.1):
                        for _ in range(1000):  # as good as for ever
                            yield world.pick("", None)
                            await anyio.sleep(1)
                    await self.break_down()
                yield item
                if token_s:
                    await anyio.sleep(token_s)

    def _items(self, messages):
        world, written = self.world, ""
        if messages[-1]["content"] == CONTINUE:
            messages, written = messages[:-2], messages[-2]["content"]
        asked = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=0)
        prompt = messages[asked]["content"]
        done = min(sum("tool_calls" in message for message in messages[asked:]), len(world.script(prompt)) - 1)
        text, calls = world.script(prompt)[done]
        if written:  # it begins again at the last word, the last sentence or the start
            sentence = max(written.rfind(f"{mark} ") + 1 for mark in ".!?")
            text = text[world.pick(0, sentence, written.rfind(" ") + 1) :]
            if written[-1] in ",.!?" and world.chance(0.5):  # or does as it was asked
                text = world.script(prompt)[done][0][len(written) :].lstrip()
        if world.chance(0.15):
            yield from ("<think>", "hmm", "</think>")
        yield from re.findall(world.pick(r"\s*\S+", r"\s*\w{1,2}|\s*\W", r".+"), text)
        for _ in range(calls):
            key = f"call{world.random.getrandbits(40)}"
            yield ToolCall(key, "look_up", world.pick(*[f'{{"key": "{key}"}}'] * 5, "{"))


class Voice(Backend):
    language = "en"

    def __init__(self, world, frailty):
        super().__init__(world, frailty)
        self.sample_rate = world.pick(4000, 4000, 4000, 8000)
        self.accepts = world.pick("open_sentences", "open_sentences", "phrases", "sentences")
        self.longest_phrase = world.pick(300, 300, 12)
        self._reads_ahead = world.chance(0.3)

    async def speak(self, phrases, speech):
        """Like a cloud voice, it may take phrases in one task while it plays in another."""
        with self.world.working("trial" if hasattr(speech, "chunks") else "voice"):
            if not self._reads_ahead:
                return await self._say(self._checked(phrases), speech)
            send, receive = anyio.create_memory_object_stream(100)
            with receive:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._say, receive, speech)
                    with send:
                        async for phrase in self._checked(phrases):
                            send.send_nowait(phrase)
            return None

    def _checked(self, phrases):
        return _Checked(aiter(phrases), self)

    async def _say(self, phrases, speech):
        world = self.world
        fault, delay_s = self.steps_to_fault(16), world.pick(0, 0.05, 0.1)
        async for phrase in phrases:
            if delay_s:
                with stage("tts"):
                    await anyio.sleep(delay_s)
            began = speech.duration
            speech.place(
                [WordTime(w, began + n * WORD_S, began + (n + 1) * WORD_S) for n, w in enumerate(phrase.words)]
            )
            levels = world.level(np.arange(len(world.said), len(world.said) + len(phrase.words))).astype(np.float32)
            world.said += [word.text for word in phrase.words]
            audio = np.repeat(levels, round(WORD_S * self.sample_rate))
            if 0 <= fault < 2 * len(phrase.words):  # between words, or in the middle of one
                cut = round((fault // 2 + fault % 2 * world.pick(0.2, 0.8)) * WORD_S * self.sample_rate)
                await speech.play(audio[:cut])
                await self.break_down()
                audio = audio[cut:]
            fault -= 2 * len(phrase.words)
            await speech.play(audio)


class _Checked:
    """Notes a phrase that the voice has said it cannot take."""

    def __init__(self, phrases, voice):
        self._phrases, self._voice, self._length = phrases, voice, 0

    def __aiter__(self):
        return self

    async def __anext__(self):
        phrase, voice = await anext(self._phrases), self._voice
        self._length += len(phrase.text) + 1
        is_clause = phrase.words[-1].boundary == "clause" and voice.accepts == "phrases"
        if not (phrase.final or is_clause or voice.accepts == "open_sentences"):
            voice.world.at_work["unwanted phrase"] += 1
        if self._length - 1 > voice.longest_phrase and len(phrase.words) > 1:
            voice.world.at_work["overlong phrase"] += 1
        self._length *= not phrase.final
        return phrase


class Sink(SimulatedSink):
    """This computer's, which may fail."""

    def __init__(self, world, frailty):
        super().__init__(self._keep, real_time=True)
        self.world, self.frailty = world, frailty
        self._blocks, self._rate = [], 1

    def _keep(self, block, rate):
        if rate != self._rate:  # after a hand-over
            self._blocks = [np.repeat(each, 2) if rate > self._rate else each[::2] for each in self._blocks]
        self._blocks.append(block)
        self._rate = rate

    async def write(self, samples):
        await super().write(samples)
        await self._falter()

    async def drain(self):
        await self._falter()
        await super().drain()

    async def clear(self):
        await super().clear()
        await self._falter()

    async def _falter(self):
        if self.world.chance(self.frailty):
            await anyio.sleep(self.world.pick(0, 0, 0.5, 30))
            if self.world.chance(0.5):
                raise self.world.pick(FirstwordError, OSError)("the speaker is gone")

    def take(self):
        """The audio played since the last call, and its rate."""
        blocks, self._blocks = self._blocks, []
        return np.concatenate([np.zeros(1, np.float32), *blocks]), self._rate
