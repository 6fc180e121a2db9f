import numpy as np
import pytest

import pessopt
from tests.solvers.critic.cases import random_log

SETTINGS = {"sparsity": 2, "corruption": 0.1, "ridge": 0.01, "alpha": 0.1, "coupling": "anchored"}


@pytest.mark.parametrize("shape", [(2,), (2, 2), (16, 2, 2)])
def test_an_array_of_any_shape_is_the_policy_that_it_lists(shape):
    log = random_log(0)
    listed = pessopt.critic(log, policy=np.broadcast_to([0.0, 1.0], shape), **SETTINGS)
    assert listed.value == pytest.approx(pessopt.critic(log, policy="always:1", **SETTINGS).value)
    assert listed.value != pytest.approx(pessopt.critic(log, **SETTINGS).value)


@pytest.mark.parametrize(("policy", "cause"), [([1, 0, 0], "shape"), ([0.5, 0.2], "sum to 1")])
def test_an_array_that_is_no_policy_is_refused(policy, cause):
    with pytest.raises(pessopt.InputError, match=cause):
        pessopt.critic(random_log(0), policy=policy, **SETTINGS)
