import dataclasses
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te
from crosswarp.tir import serialize

FORMAT_1 = Path(__file__).with_name("format_1.module")
"""A saved `doubled_sums("vulkan")`, which every release must run. Never write it again."""


def doubled_sums(target):
    """Has a symbolic size, a temporary and a host loop."""
    n = te.var("n")
    X, state = te.placeholder((n, 4), name="X"), te.placeholder((n, 4), name="state")
    twice = te.compute(X.shape, lambda t, j: X[t, j] * 2, name="twice")
    init = te.compute((1, 4), lambda t, j: twice[0, j], name="init")
    sums = te.scan(init, te.compute(X.shape, lambda t, j: state[t - 1, j] + twice[t, j], name="update"), state)
    return cw.build(te.create_schedule(sums.op), [X, sums], target)


def assert_runs(path, kind):
    x, dev = np.arange(12, dtype="float32").reshape(3, 4), cw.device(kind)
    result = cw.nd.empty(x.shape, "float32", dev)
    cw.load_module(path)(cw.nd.array(np.asfortranarray(x), dev), result)
    assert np.array_equal(np.asarray(result), 2 * x.cumsum(axis=0))


@pytest.mark.parametrize("kind", ["cuda", "opencl", "vulkan", "cpu"])
def test_a_saved_module_runs(tmp_path, kind):
    doubled_sums(kind).save(tmp_path / "module")
    assert_runs(tmp_path / "module", kind)


def test_format_1_still_runs():
    assert_runs(FORMAT_1, "vulkan")


def test_other_files_are_refused(tmp_path):
    whole = FORMAT_1.read_bytes()
    newer = gzip.compress(json.dumps(json.loads(gzip.decompress(whole)) | {"format": 99}).encode())
    for content, complaint in ((whole[:-20], "truncated"), (b"text", "not a module"), (newer, "upgrade")):
        (tmp_path / "module").write_bytes(content)
        with pytest.raises(cw.ArgumentError, match=complaint):
            cw.load_module(tmp_path / "module")


def node_fields():
    return {name: [f.name for f in dataclasses.fields(node) if f.init] for name, node in serialize._CLASSES.items()}


def test_the_nodes_of_format_1_keep_their_names_and_fields():
    stored = json.loads(FORMAT_1.with_suffix(".json").read_text())
    assert {name: node_fields().get(name) for name in stored} == stored, "saved modules need a migration for this"
