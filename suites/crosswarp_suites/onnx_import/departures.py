"""The cases that cannot be held both to the derived bound around their stored outputs and to ONNX's own tolerance.

Each is a set of patterns for names. Every case still gets one of the two checks at least.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

ROUGHLY_STORED = (
    # Rounded to float16 or bfloat16 on the way.
    "attention_*_bf16",
    "attention_24_qk_matmul_output_mode3_softmax_precision",
    "attention_4d_causal_fp16",
    "attention_4d_fp16",
    "attention_4d_gqa_with_past_and_present_fp16",
    "attention_4d_gqa_causal_nonpad_decode_fp16",
    "causal_conv_with_state_silu_fp16",
    "flexattention_fp16",
    # Typed with four to six digits.
    "averagepool_2d_ceil_last_window_starts_on_pad",
    "gridsample",
    "gridsample_bilinear_align_corners_1_additional_1",
    # Computed in float32, where the body works in float64.
    "mish_expanded_ver29",
    "selu*_expanded_ver29",
    "softplus*_expanded_ver29",
)
"""The stored outputs lie outside the derived bound, which is taken around ONNX's evaluator in float64 instead."""

WITHOUT_BOUND = (
    # The results are the smallest normal float16, which may be flushed.
    "expm1_small_inputs_float16",
    "log1p_small_inputs_float16",
    # The divisor may round to zero.
    "mvn_zero_variance*",
    # Typed with four to six digits, and ONNX's evaluator rounds the positions to float32 whatever its input.
    "gridsample_bicubic*",
)
"""The derived bound is too wide to prove anything, or ONNX has no values that are exact enough to centre it on."""

BEYOND_THE_BODY = (
    # These older bodies take log(1 + tiny), and ONNX's evaluator misses the tolerance on them too.
    "logsoftmax_small_log_probability_*_expanded",
    "logsoftmax_small_log_probability_*_expanded_ver18",
    # The body rounds to float16 after every step, and the tolerance is as little as one unit in the last place.
    "attention_4d_causal_fp16_expanded",
)
"""A correct run of the function body can miss ONNX's tolerance, which was set for the operator."""


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
