"""The conversation so far, as the listener had it."""

from firstword.pipeline.contracts import Message

BYTES_A_TOKEN = 3  # on the safe side for English, and about right for other scripts
TOKENS_A_MESSAGE = 5


class History:
    def __init__(self, system: str, most_tokens: int) -> None:
        self._system: list[Message] = [{"role": "system", "content": system}] if system else []
        self._most_tokens = most_tokens
        self._exchanges: list[list[Message]] = []
        self._tokens = 0.0

    @property
    def messages(self) -> list[Message]:
        """A copy, so that a backend may change it."""
        return [dict(message) for part in (self._system, *self._exchanges) for message in part]

    def clear(self) -> None:
        self._exchanges, self._tokens = [], 0.0

    def add(self, exchange: list[Message]) -> None:
        if not exchange:
            return
        self._exchanges.append(exchange)
        self._tokens += _tokens(exchange)
        if self._tokens > self._most_tokens:
            # Forgetting half at once leaves the start unchanged for many turns, so the model's cache stays valid.
            while len(self._exchanges) > 1 and self._tokens > self._most_tokens / 2:
                self._tokens -= _tokens(self._exchanges.pop(0))
            if self._tokens > self._most_tokens:
                self._shorten_last()

    def _shorten_last(self) -> None:
        """Keep the end of an exchange that is too long by itself."""
        room = (self._most_tokens // 2 - TOKENS_A_MESSAGE) * BYTES_A_TOKEN
        if room <= 0:
            self.clear()
            return
        for message in self._exchanges[0]:
            if message["content"]:
                message["content"] = _bytes(message)[-room:].decode(errors="ignore")
        self._tokens = _tokens(self._exchanges[0])


def _tokens(messages: list[Message]) -> float:
    return sum(
        (len(_bytes(message)) + len(str(message.get("tool_calls", "")))) / BYTES_A_TOKEN + TOKENS_A_MESSAGE
        for message in messages
    )


def _bytes(message: Message) -> bytes:
    return str(message["content"]).encode(errors="replace")
