import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works():
    """A shell starts a background job with SIGINT ignored, and several tests send one."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="session")
def samples():
    """The folder of real recordings, which belong to their authors and are not kept here."""
    folder = os.environ.get("EXPLORER_SAMPLES")
    if not folder:
        pytest.skip("set EXPLORER_SAMPLES to the folder of real recordings")
    return Path(folder).resolve()
