from functools import partial

import pytest

from firstword.agent.testing import Caller
from tests.agent.transports.lines import CANNOT_PAUSE, LINES


@pytest.fixture(params=LINES)
def calling(request):
    """`Caller`, on each transport in turn."""
    call = partial(Caller, line=LINES[request.param])
    call.pauses = request.param not in CANNOT_PAUSE
    return call
