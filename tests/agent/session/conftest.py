from functools import partial

import pytest

from firstword.agent.testing import Caller
from tests.agent.transports.lines import CANNOT_PAUSE, LINES, QUICK


@pytest.fixture(params=[name if name in QUICK else pytest.param(name, marks=pytest.mark.peers) for name in LINES])
def calling(request):
    """`Caller`, on each transport in turn."""
    call = partial(Caller, line=LINES[request.param])
    call.pauses = request.param not in CANNOT_PAUSE
    return call
