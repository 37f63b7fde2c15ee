"""Where the peers' fast modes end a reply's first chunk."""

import re

FIRST_CHUNK_WORDS = 4


def first_chunk_ready(text: str) -> bool:
    return bool(re.search(r"[,.!?;:]$", text)) or len(text.split()) >= FIRST_CHUNK_WORDS
