import dataclasses
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import te, testing
from crosswarp.tir import serialize

FORMAT_1 = Path(__file__).with_name("format_1.module")
"""A saved `doubled_sums("vulkan")`, which every release must run. Never write it again."""
FROM_A_FILE = FORMAT_1.with_name("format_1_from_a_file.module")
"""`shift(int by, __local int* tile, __global const int* x, __global int* y)` in OpenCL, bound to four threads."""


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


def test_a_kernel_from_a_file_in_format_1_keeps_its_parameters_and_is_saved_alike(tmp_path):
    module, inputs = cw.load_module(FROM_A_FILE), [1, np.arange(4, dtype="int32")]
    testing.assert_conforms(module, cw.device("opencl"), inputs, lambda by, x: np.roll(x, -by))
    module.save(tmp_path / "module")
    again, stored = document_of(tmp_path / "module"), document_of(FROM_A_FILE)
    for section in ("format", "function", "plan", "kernels", "nodes"):
        assert again[section] == stored[section]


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


def document_of(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def load_document(document, tmp_path):
    (tmp_path / "mine").write_bytes(gzip.compress(json.dumps(document).encode(), 1))
    return cw.load_module(tmp_path / "mine")


def test_a_cut_or_a_flipped_byte_is_named(tmp_path):
    whole = FORMAT_1.read_bytes()
    for place in (0, 1, *range(10, len(whole), 37), len(whole) - 1):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]):
            (tmp_path / "mine").write_bytes(content)
            with pytest.raises(cw.ArgumentError, match=r"mine is .*damaged"):
                cw.load_module(tmp_path / "mine")


def test_an_edit_is_told_from_a_new_layout(tmp_path):
    doubled_sums("opencl").save(tmp_path / "module")
    document = dict(reversed(document_of(tmp_path / "module").items()))
    assert load_document(document, tmp_path).get_source() == doubled_sums("opencl").get_source()
    document["kernels"][0]["source"] = document["kernels"][0]["source"].replace("2.0", "3.0")
    with pytest.raises(cw.ArgumentError, match="mine is damaged: it was changed"):
        load_document(document, tmp_path)


def first_node(document, name):
    return next(fields for kind, fields in document["nodes"] if kind == name)


DAMAGE = {
    "no plan": lambda d: d.pop("plan"),
    "no format": lambda d: d.pop("format"),
    "format in quotes": lambda d: d.update(format="1"),
    "no function": lambda d: d.update(function={"node": 0}),
    "a negative reference": lambda d: d.update(plan={"node": -1}),
    "a reference past the end": lambda d: d.update(plan={"node": len(d["nodes"])}),
    "the function as the plan": lambda d: d.update(plan=d["function"]),
    "an unknown target": lambda d: d.update(target="vulcan"),
    "a wrong option": lambda d: d["options"].update(allreduce=3),
    "an option less": lambda d: d["options"].pop("insert_barriers"),
    "a constant past its type": lambda d: first_node(d, "Const").update(value=10**30),
    "a kernel less": lambda d: d["kernels"].pop(),
    "no binary": lambda d: d["kernels"][0].update(binary=None),
    "a cut binary": lambda d: d["kernels"][0].update(binary=d["kernels"][0]["binary"][:400]),
    "no base64": lambda d: d["kernels"][0].update(binary="!" + d["kernels"][0]["binary"]),
    "a number as source": lambda d: d["kernels"][0].update(source=3),
    "an unknown need": lambda d: d["kernels"][0]["needs"].append(["magic", None]),
    "a wrong linkage": lambda d: d["kernels"][0].update(linkage={"symbol": "main", "order": [7]}),
    "a block in quotes": lambda d: first_node(d, "Kernel").update(block=["4", 1, 1]),
    "an empty block": lambda d: first_node(d, "Kernel").update(block=[0, 1, 1]),
    "a constant in quotes": lambda d: first_node(d, "Const").update(value="4"),
    "an unknown type": lambda d: first_node(d, "Buffer").update(dtype={"dtype": "float33"}),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_in_a_file_without_a_digest(damage, tmp_path):
    DAMAGE[damage](document := document_of(FORMAT_1))
    with pytest.raises(cw.ArgumentError, match="mine") as raised:
        load_document(document, tmp_path)
    assert "upgrade" not in str(raised.value)


@pytest.mark.parametrize(
    "damage", [{"order": [2, 3, 1, 0]}, {"order": [2, 3, 0, 7]}, {"shared_bytes": []}, {"shared_bytes": [-1]}]
)
def test_a_damaged_linkage_is_named(damage, tmp_path):
    document = document_of(FROM_A_FILE)
    document["kernels"][0]["linkage"].update(damage)
    with pytest.raises(cw.ArgumentError, match="mine is damaged: the linkage of kernel `shift`"):
        load_document(document, tmp_path)


def test_a_path_with_a_nul_is_named():
    for use in (cw.load_module, cw.load_module(FORMAT_1).save):
        with pytest.raises(cw.ArgumentError, match="NUL"):
            use("a\0b")
