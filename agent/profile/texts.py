"""Varied texts for profiling a voice alone, from 5 characters to long sentences. They are the same on every run."""

import random

SHORT = ("Okay.", "Sure!", "Hello.", "Got it.", "Not yet.", "Of course.", "One moment.", "Thank you!", "Which one?")
WHO = (
    *("the driver", "your sister", "Dr. Okafor", "our neighbour", "the night porter", "a young violinist"),
    *("everyone", "the museum's guide", "Maria", "the whole team", "an old fisherman", "she", "somebody"),
)
DID = (
    *("called", "agreed", "left early", "paid $42.50", "found the missing keys", "booked a table for 6"),
    *("walked 12 km", "changed the plan", "painted the kitchen yellow", "asked for a 15% discount"),
    *("explained how glaciers carve valleys", "missed the last ferry", "ordered fresh bread and cheese"),
    *("measured the room twice", "wrote a thoughtful review", "fixed the squeaky gate"),
)
WHEN = (
    *("yesterday", "at 7:45", "on March 3rd", "before the storm arrived", "after a very long lunch", "in 2019"),
    *("without telling anyone", "while the children were asleep", "just outside the railway station"),
)
LINKS = (", and ", ", but ", " because ", ", so ", ", although ", "; later, ")
OPENINGS = ("", "", "", "", "Well, ", "As far as I know, ", "Unfortunately, ", "It seems that ")


def varied_texts(count: int) -> list[str]:
    chance = random.Random(0)

    def clause() -> str:
        when = [chance.choice(WHEN)] if chance.random() < 0.5 else []
        return " ".join([chance.choice(WHO), chance.choice(DID), *when])

    def sentence() -> str:
        more = "".join(chance.choice(LINKS) + clause() for _ in range(chance.choice((0, 0, 0, 1, 1, 2, 3, 4))))
        text = chance.choice(OPENINGS) + clause() + more + chance.choice("....?!")
        return text[0].upper() + text[1:]

    short = list(reversed(SHORT))
    texts: dict[str, None] = {}  # no text comes twice, so that a cache cannot flatter the voice
    while len(texts) < count:
        texts[short.pop() if short and len(texts) % 10 == 0 else sentence()] = None
    return list(texts)
