import pytest
from hypothesis import settings
from support import fleet

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return fleet()
