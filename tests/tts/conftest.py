import pytest


@pytest.fixture(scope="module")
def anyio_backend():
    """For fixtures that load a voice once."""
    return "asyncio"
