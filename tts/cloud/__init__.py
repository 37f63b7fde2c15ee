"""Voices that run on a vendor's machines. Importing this loads no network library, and no numpy."""

from firstword.tts.cloud.choose import choose_cloud_voice
from firstword.tts.cloud.vendors import VENDORS

__all__ = ["VENDORS", "choose_cloud_voice"]
