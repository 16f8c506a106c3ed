import signal

import pytest

from bayesembed.inference.interrupts import interrupt_deferred


@pytest.fixture(autouse=True)
def usual_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize(("presses", "reached"), [(1, [0, "end"]), (2, [0])])
def test_the_first_interrupt_waits_for_the_block_and_the_second_does_not(presses, reached):
    done = []

    def work():
        with interrupt_deferred():
            for press in range(presses):
                signal.raise_signal(signal.SIGINT)
                done.append(press)
            done.append("end")

    with pytest.raises(KeyboardInterrupt):
        work()
    assert done == reached
