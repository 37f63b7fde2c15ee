"""Text from users, models and servers is only ever shown as text."""

import re

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Without the control characters that would drive the terminal."""
    return CONTROLS.sub("", text)
