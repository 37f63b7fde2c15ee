"""One conversation: whose turn it is, what was heard, and which tools are running. Those rules are here alone.

session.py is what applications and transports call, and lifetime.py says who owns each task.
The user's side is listener.py, under the table in turns.py. The agent's side is queue.py, response.py and answer.py.
"""

from firstword.agent.session.events import (
    AgentSpeech,
    AgentText,
    AgentWords,
    Event,
    HandedOver,
    Idle,
    KeyPressed,
    TakenBack,
    ToolRun,
    TurnEnded,
    UserSpeech,
    UserTranscript,
)
from firstword.agent.session.history import History
from firstword.agent.session.response import Response
from firstword.agent.session.session import Session
from firstword.agent.session.transport import Options, Transfers, Transport

__all__ = [
    "AgentSpeech",
    "AgentText",
    "AgentWords",
    "Event",
    "HandedOver",
    "History",
    "Idle",
    "KeyPressed",
    "Options",
    "Response",
    "Session",
    "TakenBack",
    "ToolRun",
    "Transfers",
    "Transport",
    "TurnEnded",
    "UserSpeech",
    "UserTranscript",
]
