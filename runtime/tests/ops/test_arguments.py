import pytest

import crosswarp as cw
from crosswarp import ops, te

n, m = te.var("n"), te.var("m")
X, ROWS, IMAGE = te.placeholder((4, 6), name="x"), te.placeholder((n, m), name="rows"), te.placeholder((1, 4, 5, 5))
WHOLE = te.placeholder((4, 6), "int32", name="whole")


def floats(*shape):
    return te.placeholder(shape)


MISTAKES = [
    (lambda: ops.add(X, floats(4)), "cannot broadcast"),
    (lambda: ops.add(ROWS, floats(n)), "cannot broadcast"),
    (lambda: ops.add(X, [1, 2]), "takes a te tensor, not list"),
    (lambda: ops.add(te.placeholder((), "int8"), 300), "does not fit in int8"),
    (lambda: ops.exp(WHOLE), "exp takes float elements, not int32"),
    (lambda: ops.bitwise_and(X, X), "not float32"),
    (lambda: ops.reinterpret(X, "int8"), "one width"),
    (lambda: ops.gelu(X, "fast"), "'none' or 'tanh'"),
    (lambda: ops.sum(X, 2), "axis 2, but there are 2 axes"),
    (lambda: ops.sum(X, (1, -1)), "an axis twice"),
    (lambda: ops.sum(X, dtype="bool"), "use ops.any"),
    (lambda: ops.argmax(floats(3, 0), 1), "empty axis"),
    (lambda: ops.argmax(X, dtype="float32"), "integer type"),
    (lambda: ops.norm(X, ord=3), "ord=1 or 2"),
    (lambda: ops.transpose(X, [0]), "each axis"),
    (lambda: ops.reshape(X, (5, -1)), "24 elements"),
    (lambda: ops.reshape(X, (-1, -1)), "24 elements"),
    (lambda: ops.reshape(X, (2.5, 4)), "an extent must be an integer"),
    (lambda: ops.reshape(ROWS, (2, -1)), "reshape cannot"),
    (lambda: ops.squeeze(X, 0), "extent 1"),
    (lambda: ops.broadcast_to(X, (1, 6)), "cannot broadcast"),
    (lambda: ops.broadcast_to(X, (-2, 4, 6)), "negative"),
    (lambda: ops.concatenate([]), "at least one"),
    (lambda: ops.concatenate([X, floats(4, 5)]), "differ off axis 0"),
    (lambda: ops.concatenate([X, WHOLE]), "one type"),
    (lambda: ops.split(X, 3), "equal parts"),
    (lambda: ops.strided_slice(X, [0], [1], [0]), "other than 0"),
    (lambda: ops.strided_slice(X, [0], [1, 2]), "one length"),
    (lambda: ops.pad(X, 1, "mirror"), "no mode 'mirror'"),
    (lambda: ops.pad(X, -3), "cannot crop"),
    (lambda: ops.pad(floats(0), 1, "edge"), "empty axis"),
    (lambda: ops.pad(WHOLE, 1, constant_values=0.5), "does not fit in int32"),
    (lambda: ops.take(X, X), "int or uint"),
    (lambda: ops.gather_nd(X, WHOLE), "does not hold positions"),
    (lambda: ops.one_hot(WHOLE, -1), "depth"),
    (lambda: ops.matmul(X, X), "6 is not 4"),
    (lambda: ops.dense(X, X, 1.0), "the bias of dense"),
    (lambda: ops.attention(X, floats(3, 5), floats(3, 5)), "the features of"),
    (lambda: ops.conv2d(X, X), "height, width"),
    (lambda: ops.conv2d(IMAGE, floats(2, 3, 3, 3)), "do not match the channels"),
    (lambda: ops.conv2d(IMAGE, floats(3, 2, 3, 3), groups=2), "among 2 groups"),
    (lambda: ops.conv2d(IMAGE, floats(2, 4, 6, 3)), "does not fit"),
    (lambda: ops.conv2d(IMAGE, floats(2, 4, 3, 3), padding="same"), "padding"),
    (lambda: ops.conv_transpose(IMAGE, floats(2, 4, 3, 3)), "its channels first"),
    (lambda: ops.conv_transpose(IMAGE, floats(4, 2, 3, 3), groups=3), "share the channels"),
    (lambda: ops.conv_transpose(IMAGE, floats(4, 3, 3, 3), floats(3), groups=2), "has 6 elements"),
    (lambda: ops.conv_transpose(IMAGE, floats(4, 2, 3, 3), padding=4), "more than its whole result"),
    (lambda: ops.conv_transpose(IMAGE, floats(4, 2, 3, 3), output_padding=-1), "output_padding"),
    (lambda: ops.resize(X, 3, "bilinear"), "nearest, linear, cubic"),
    (lambda: ops.resize(X, 3, alignment="centres"), "half_pixel, corners"),
    (lambda: ops.resize(X, 3, "nearest", rounding="even"), "half_up, half_down"),
    (lambda: ops.resize(X, 3, "nearest", antialias=True), "no antialias"),
    (lambda: ops.resize(X, 3, "cubic", cubic_coefficient=float("nan")), "a finite number"),
    (lambda: ops.resize(WHOLE, 3), "resize takes float elements"),
    (lambda: ops.resize(X, (3, 3), axes=0), "as many sizes as axes"),
    (lambda: ops.resize(X, -1), "the extent -1"),
    (lambda: ops.resize(floats(0), 2), "the extent 2"),
    (lambda: ops.resize(X, 3, box=[(2, 1)]), "start before it stops"),
    (lambda: ops.resize(X, (3, 3), box=(0, 2)), "two finite numbers"),
    (lambda: ops.resize(X, n, box=[(0, 2)]), "new size is constant"),
    (lambda: ops.resize(X, 3, box=[(0, 1e30)]), "too fine or too large"),
    (lambda: ops.grid_sample(IMAGE, floats(1, 3, 3, 3)), "2 coordinates last"),
    (lambda: ops.grid_sample(IMAGE, floats(2, 3, 3, 2)), "the batch of"),
    (lambda: ops.grid_sample(IMAGE, floats(1, 3, 3, 2), padding="wrap"), "zeros, border, reflection"),
    (lambda: ops.max_pool(IMAGE, 2, stride=0), "stride"),
    (lambda: ops.layer_norm(X, floats(4)), "cannot broadcast"),
    (lambda: ops.group_norm(IMAGE, 3), "among 3 groups"),
    (lambda: ops.instance_norm(IMAGE, floats(5)), "for each channel"),
    (lambda: ops.fused_attention(ROWS, ROWS, ROWS), "a constant number of features"),
    (lambda: ops.fused_attention(X, X, floats(4, 513)), "from 1 to 512"),
    (
        lambda: ops.fused_attention(floats(3, 4, 6), floats(2, 4, 6), floats(2, 4, 6)),
        "fused_attention cannot broadcast",
    ),
    (lambda: ops.fused_attention(X, X, X, scale=X), "the scale of"),
    (lambda: ops.rotary_embedding(X, floats(4), floats(4)), "two features of"),
    (lambda: ops.rotary_embedding(X, floats(3), floats(5, 3)), "rotary_embedding cannot broadcast"),
    (lambda: ops.dense_int4(X, WHOLE, floats(4, 1)), "an element for each 8 of the 6 features"),
    (lambda: ops.dense_int4(X, WHOLE, X, block=0), "the block of"),
    (lambda: ops.sort(X, 2), "sort is given axis 2"),
    (lambda: ops.argsort(X, dtype="float32"), "argsort gives positions"),
    (lambda: ops.top_k(te.placeholder((129,)), 2, dtype="int8"), "up to 128, which int8 cannot hold"),
    (lambda: ops.top_k(X, 7), "the k of top_k"),
    (lambda: ops.scatter_elements(X, WHOLE, X, reduction="mean"), "no reduction 'mean'"),
    (lambda: ops.scatter_elements(X, WHOLE, floats(4, 5)), "of one shape"),
    (lambda: ops.scatter_elements(floats(4, 5), WHOLE, X), "to fit in"),
    (lambda: ops.scatter_nd(X, WHOLE, X), "as scatter_nd needs"),
    (lambda: ops.scatter_nd(X, te.placeholder((3, 1), "int32"), X), "updates of the shape"),
    (lambda: ops.histogram(X, 4), "needs range="),
    (lambda: ops.histogram(X, 4, (1, float("nan"))), "two rising float32"),
    (lambda: ops.histogram(WHOLE, 4, (0, 0.5)), "two rising int32"),
    (lambda: ops.histogram(X, 4, (-3e38, 3e38)), "wider than float32"),
    (lambda: ops.histogram(X, 0, (0, 1)), "the bins of"),
    (lambda: ops.histogram(X, floats(1)), "at least two edges"),
    (lambda: ops.single_pass_cumsum(X, patience=-1), "the patience of"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named(call, message):
    with cw.Target("cuda"), pytest.raises(cw.ArgumentError, match=message):
        call()


def test_symbolic_extents_that_are_equal_broadcast():
    joined = ops.concatenate([ROWS, ROWS])
    assert ops.add(joined, ops.tile(ROWS, (2, 1))).shape[1] is m
