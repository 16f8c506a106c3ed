"""A second fit, by a new model and on other data of the same shape, compiles nothing."""

import gc
from dataclasses import replace

import jax
import pytest
from cases import CASES, cases
from numba.core.dispatcher import Dispatcher
from numpyro.distributions import LogNormal

pytestmark = pytest.mark.contract


def fit(name, engine, number):
    case = next(case for case in cases(number) if type(case.model).__name__ == name)
    if name == "StateSpace" and engine != "kalman":  # the other engines need something to infer
        case = replace(case, model=replace(case.model, transition_cov=LogNormal()))
    case.fit(engine)


@pytest.fixture
def jax_compilations():
    names = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


def numba_signatures():
    functions = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {(each.py_func, signature) for each in functions for signature in each.signatures}


def test_compilations_are_heard(jax_compilations):
    jax.jit(lambda x: x + 1)(1)
    assert len(jax_compilations) == 1


@pytest.mark.parametrize(("name", "engine"), [(name, x) for name, case in CASES.items() for x in case.model.engines])
def test_a_second_fit_compiles_nothing(name, engine, jax_compilations):
    fit(name, engine, 0)
    jax_compilations.clear()
    known = numba_signatures()
    fit(name, engine, 1)
    assert not jax_compilations
    assert not numba_signatures() - known
