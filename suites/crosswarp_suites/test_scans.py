"""Recurrences, as one persistent kernel where the device has a grid barrier, and as a loop of launches elsewhere."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing
from crosswarp_suites.programs import scans

SMALL_LSTM = {"hidden": 48, "blocks": 4, "rows": 4, "columns": 12}
persistent = testing.parameter(by_dict={"persistent": True, "stepwise": False})


def weights(*shape):
    """Scaled so that the gates do not saturate."""
    return testing.random_data(shape, low=-1, high=1, seed=1) / np.float32(np.sqrt(shape[-1]))


def lstm_data(steps, hidden, batch=1, **_):
    return [testing.random_data((steps, batch, 4, hidden), low=-1, high=1), weights(4, hidden, hidden)]


@pytest.mark.parametrize(
    ("sizes", "lengths"),
    [
        pytest.param(SMALL_LSTM, (0, 1, 2, 9), id="48"),
        pytest.param({"hidden": 37, "blocks": 3, "rows": 3, "columns": 5, "batch": 2}, (4,), id="ragged"),
        pytest.param({"hidden": 576, "blocks": 24}, (128,), id="576", marks=[pytest.mark.full, pytest.mark.large]),
    ],
)
def test_lstm(target, dev, sizes, lengths):
    module = cw.build(*scans.lstm(**sizes), target, name="lstm")
    limits = dev.capabilities
    stays_whole = limits.grid_barrier and sizes["blocks"] <= limits.max_resident_blocks
    assert len(module.kernels) == (1 if stays_whole else 2)
    for steps in lengths:
        testing.assert_conforms(module, dev, lstm_data(steps, **sizes), scans.lstm_reference)


def test_lstm_in_vectors(target, dev):
    module = cw.build(*scans.lstm_in_vectors(hidden=12, lanes=8), target, name="lstm")
    testing.assert_conforms(module, dev, lstm_data(4, hidden=12), scans.lstm_reference)


@testing.parametrize_targets("cuda")
def test_lstm_with_more_blocks_than_run_at_once_is_split(target, dev):
    sizes = {**SMALL_LSTM, "hidden": 96}  # Two units for each thread.
    module = cw.build(*scans.lstm(**sizes), f"{target} -max_resident_blocks=3", name="lstm")
    assert "this_grid" not in module.get_source()
    testing.assert_conforms(module, dev, lstm_data(4, **sizes), scans.lstm_reference)


def test_rnn(target, dev, persistent):
    hidden = 50
    module = cw.build(*scans.rnn(hidden, blocks=3, threads=8, persistent=persistent), target, name="rnn")
    for steps in (0, 1, 2, 11):
        inputs = [testing.random_data((steps, hidden), low=-1, high=1), weights(hidden, hidden), weights(hidden)]
        testing.assert_conforms(module, dev, inputs, scans.rnn_reference)


def test_cumulative_sum(target, dev, persistent):
    module = cw.build(*scans.cumulative_sum(persistent), target, name="cumulative_sum")
    assert len(module.kernels) == (1 if persistent else 2)
    for shape in [(0, 5), (1, 5), (2, 33), (3, 0), (40, 70)]:
        for data in (testing.random_data, testing.integer_data):
            testing.assert_conforms(module, dev, [data(shape)], lambda x: x.cumsum(axis=0))
