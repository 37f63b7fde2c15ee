"""What every client of a remote service shares: a warm connection, retries, and errors that hold no key.

Only `http` and `websocket` load a network library, so they are imported when a backend is entered.
"""

from firstword.pipeline.net.environment import address_from, checked_url, is_loopback, key_from, required_key
from firstword.pipeline.net.service import Dropped, Refused, Service

__all__ = ["Dropped", "Refused", "Service", "address_from", "checked_url", "is_loopback", "key_from", "required_key"]
