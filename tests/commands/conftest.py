import pytest

from tests.solvers.critic.cases import random_log


@pytest.fixture
def switching_log():
    """Under `cases.CRITIC` its exact and anchored critics differ."""
    return random_log(19, n=10, d=4)
