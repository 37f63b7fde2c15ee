import pytest

from firstword.pipeline.errors import FirstwordError
from tests.system import require


@pytest.fixture(scope="module")
def anyio_backend():
    """For fixtures that load a voice once."""
    return "asyncio"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skips a test whose model cannot be downloaded."""
    try:
        return (yield)
    except Exception as error:
        for cause in (error, error.__context__):  # the second is what `pytest.raises` did not expect
            require(not (isinstance(cause, FirstwordError) and str(cause).startswith("cannot download")), str(cause))
        raise


pytest_runtest_setup = pytest_runtest_call
