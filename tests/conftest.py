import os

import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True, scope="session")
def _without_the_users_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("FIRSTWORD_") and name != "FIRSTWORD_CACHE":
                patch.delenv(name)
        patch.setenv("FIRSTWORD_END_OF_TURN_MODEL", "off")  # it would judge tones, and its own tests name it
        yield
