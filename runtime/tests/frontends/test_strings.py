import numpy as np
import pytest

import crosswarp as cw

TEXTS = {
    "cuda": 'extern "C" __global__ void fill(int* x) {\n  x[threadIdx.x] = VALUE;\n}',
    "opencl": "__kernel void fill(__global int* x) {\n  x[get_global_id(0)] = VALUE;\n}",
    "glsl": "#version 450\nlayout(local_size_x = 4) in; layout(binding = 0) buffer X { int x[]; };"
    " void main() { x[gl_LocalInvocationID.x] = VALUE; }",
}


@pytest.mark.parametrize("language", TEXTS)
def test_findings_cite_the_lines_of_the_text(language):
    text = "// é\r\n" + TEXTS[language]
    module = cw.load_source(text, language, defines={"VALUE": 7}).bind(1, 4)
    assert cw.check(module, np.zeros(4, "int32"), warp_size=32)
    [finding] = cw.check(module, np.zeros(3, "int32"), warp_size=32).findings
    assert [(step.line, step.text) for step in finding.steps] == [(3, text.split("\n")[2].strip())]


def test_a_copy_that_was_changed_is_written_again():
    text = TEXTS["opencl"].replace("VALUE", "7")
    cw.load_source(text, "opencl").path.write_text("no kernel")
    assert cw.load_source(text, "opencl").name == "fill"


def test_an_unknown_language():
    with pytest.raises(cw.ArgumentError, match="one of cuda, ptx, opencl.*not 'metal'"):
        cw.load_source("", "metal")
