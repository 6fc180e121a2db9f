import signal

import pytest

from pessopt.clock import Clock, interrupted, stoppable


def test_ctrl_c_runs_every_clock_out_until_the_outermost_block_ends():
    clock, handler = Clock(), signal.getsignal(signal.SIGINT)
    with stoppable():
        with stoppable():
            assert not clock.expired
            signal.raise_signal(signal.SIGINT)
        assert interrupted()
        assert clock.expired
    assert not clock.expired
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_second_ctrl_c_raises():
    with pytest.raises(KeyboardInterrupt), stoppable():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
    assert not interrupted()
