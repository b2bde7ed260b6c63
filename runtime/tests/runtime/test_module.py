import gc
import weakref

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.runtime.observe import Observer, observing


def pair(n=4):
    return cw.nd.array(np.arange(1, n + 1, dtype="float32")), cw.nd.empty((n,))


class Launches(Observer):
    def __init__(self):
        self.counts = []

    def launching(self, module, args, device, launches):
        self.counts.append(launches)


@pytest.fixture
def recordings(monkeypatch):
    """The dispatches of each recording that the host's driver is asked for."""
    driver, made = cw.device("cpu")._driver, []
    record = driver.record
    monkeypatch.setattr(driver, "record", lambda dispatches: made.append(len(dispatches)) or record(dispatches))
    return made


def test_a_repeated_call_is_planned_once_and_sees_new_data(scale, recordings):
    x, y = pair()
    scale(x, y, 2.0)
    x.copyfrom(np.full(4, 5, "float32"))
    scale(x, y, 2.0)
    assert list(y.numpy()) == [10] * 4
    assert recordings == [1]


def test_each_scalar_takes_effect_however_alike_or_many(scale):
    x, y = pair(1)
    for factor in [0.0, -0.0, *range(20), 0.0, -0.0, np.float32(3)]:
        scale(x, y, factor)
        assert y.numpy().tobytes() == np.float32(factor).tobytes()


def test_numpy_print_options_do_not_make_two_calls_alike(scale):
    x, y = pair(1)
    with np.printoptions(legacy="1.13"):
        for factor in (np.float32(1), np.nextafter(np.float32(1), np.float32(2))):
            scale(x, y, factor)
            assert y.numpy()[0] == factor


def test_a_number_in_text_is_refused_even_after_the_number_itself(scale):
    class Impostor:
        def __repr__(self):
            return "2.0"

    x, y = pair()
    scale(x, y, 2.0)
    with pytest.raises(cw.ArgumentError, match="not Impostor"):
        scale(x, y, Impostor())


def test_a_module_does_not_keep_the_memory_of_dead_arrays(scale):
    x, y = pair()
    scale(x, y, 2.0)
    memory = weakref.ref(x._memory)
    gc.disable()
    try:
        del x
        assert memory() is None
    finally:
        gc.enable()


def test_a_new_array_at_the_address_of_a_dead_one_is_not_taken_for_it(scale):
    for n in range(1, 30):
        x, y = pair(n)
        scale(x, y, 2.0)
        assert y.numpy()[-1] == 2 * n
        del x, y


def test_observers_hear_of_every_call_and_how_much_it_launches(scale):
    launches, full = Launches(), pair()
    with observing(launches):
        scale(*full, 1.0)
        scale(*full, 1.0)
        scale(*pair(0), 1.0)
    scale(*full, 1.0)
    assert launches.counts == [1, 1, 0]


def test_a_device_held_to_less_refuses_what_a_bare_target_built(scale):
    limited = cw.device("cpu -max_buffers=1")
    x, y = (cw.nd.empty((4,), "float32", limited) for _ in range(2))
    with pytest.raises(cw.UnsupportedError, match="needs max_buffers = 2, but cpu:0 has 1"):
        scale(x, y, 1.0)


def test_timing_warms_up_and_then_runs_number_times_repeat_calls(scale):
    launches = Launches()
    with observing(launches):
        timing = scale.time_evaluator("scale", cw.device("cpu"), number=3, repeat=2)(*pair(), 2.0)
    assert len(launches.counts) == 1 + 3 * 2
    assert len(timing.results) == 2
    assert timing.mean == pytest.approx(sum(timing.results) / 2)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda f: f.time_evaluator("other", cw.device("cpu")), "no function `other`; its entry is `scale`"),
        (lambda f: f.time_evaluator("scale", cw.device("cpu"), number=0), "at least 1"),
        (lambda f: f.time_evaluator("scale", cw.device("opencl"))(*pair(), 1.0), "its arrays are on cpu:0"),
        (lambda f: f.time_evaluator("scale", cw.device("cpu"), number="x"), "number must be a whole number"),
        (lambda f: f.time_evaluator("scale", "cpu"), "'cpu' is not a device"),
        (lambda f: f.save(None), "path must be a string or a path"),
        (lambda f: f.get_source("ptx"), "unknown source format 'ptx'"),
        (lambda f: f.kernels[0].spirv, "not SPIR-V"),
    ],
)
def test_bad_requests_are_named(scale, attempt, message):
    with pytest.raises(cw.ArgumentError, match=message):
        attempt(scale)


def test_postprocessed_source_is_what_runs(scaling):
    options = cw.BuildOptions(postprocess=lambda source: source.replace("* factor", "- factor"))
    x, y = pair()
    cw.build(scaling, None, "cpu", options=options)(x, y, 1.0)
    assert list(y.numpy()) == [0, 1, 2, 3]


def test_arrays_of_a_subclass_that_look_alike_are_told_apart(scale):
    class Mine(cw.nd.NDArray):
        pass

    x, first = pair()
    second = cw.nd.array(np.zeros(4, "float32"))
    first.__class__ = second.__class__ = Mine
    scale(x, first, 2.0)
    scale(x, second, 2.0)
    assert list(second.numpy()) == [2, 4, 6, 8]
