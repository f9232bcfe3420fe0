import functools

import pytest

from neurodyn.papers import reproduce


@pytest.fixture(scope="session")
def reproduced():
    """Each paper is computed once."""
    return functools.cache(reproduce)
