"""The limits on what a client may ask for. docs/serving.md states them."""

MESSAGE_BYTES = 21 * 2**20  # OpenAI's largest append, 15 MiB, in base64
TEXT_CHARACTERS = 32_000
BUFFERED_AUDIO_S = 360  # that largest append, as PCM
EVENT_CHARACTERS = 3_000_000  # of one that holds no audio; JSON spends up to 12 on a character of text
EVENT_VALUES = 100_000
ITEM_CHARACTERS = 200_000  # some clients pack a whole history, or a web page, into one
TOOLS = 128
ITEMS = 1_000
CONVERSATION_CHARACTERS = 1_000_000
IDLE_S = 600.0
UNREAD_S = 30.0  # how long a client may take nothing, or play nothing, of what it is sent
UNSENT_BYTES = 4 * 2**20
CALL_START_S = 5.0  # for a carrier's first message, and for the rest of a frame that has begun
CALL_MESSAGE_CHARACTERS = 65_536
STREAM_TOKEN_S = 60
KEYS = frozenset("0123456789*#ABCD")
DRAIN_S = 7.0
EXIT_S = 9.5  # container runtimes kill after 10
