"""Times a call from its two-channel recording."""

from firstword.agent.profile.recordings.analysis import analyse, recorded_turns

__all__ = ["analyse", "recorded_turns"]
