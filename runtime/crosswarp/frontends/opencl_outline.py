"""Read the signature of a kernel in OpenCL C that Clang cannot be asked about. It takes any C preprocessor."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from crosswarp.checker import toolchain
from crosswarp.checker.listing import Listing
from crosswarp.errors import CompileError
from crosswarp.frontends.declarations import Declaration, Token, declarations, reachable, split_list, walk
from crosswarp.frontends.files import Files
from crosswarp.frontends.interface import Entry
from crosswarp.frontends.signature import choose, parameter, parameter_name
from crosswarp.kernel.compiled import Code
from crosswarp.kernel.signature import Signature
from crosswarp.target.needs import Need

_PREDEFINED = {"__OPENCL_VERSION__": 120, "__OPENCL_C_VERSION__": 120, "CL_VERSION_1_2": 120, "cl_khr_fp64": 1}


def read(files: Files, source: str, wanted: str | None) -> Entry:
    predefined = "".join(f"#define {name} {value}\n" for name, value in _PREDEFINED.items())
    text = Listing(toolchain.preprocessed(predefined + source, str(files.path)), files.texts).text
    everything = declarations(text)
    kernels = [each for each in everything if each.has_body and {"kernel", "__kernel"} & set(each.words)]
    kernel = choose(files.path, kernels, wanted)
    aliases = {each.names[-1]: each.words[1:-2] for each in everything if each.words[0] == "typedef" and each.names}
    assert kernel.parameters is not None
    entry, parameters = kernel.names[0], []
    for position, item in enumerate(split_list(kernel.parameters.inner)):
        name = parameter_name(item, position)
        if (spelling := _spelling(item, name, aliases)) != "void":
            parameters.append(parameter(entry, name, spelling))
    # A device without half arithmetic can still load and store it.
    needs = [Need("float64")] * any(each.dtype.bits == 64 and each.dtype.is_float for each in parameters)
    needs += [Need("float16")] * bool(re.search(r"cl_khr_fp16\s*:\s*enable", text))
    signature = Signature(entry, entry, tuple(parameters))
    required = _required_block(entry, everything, text)
    return Entry("opencl", signature, lambda block: Code(source), tuple(needs), files.texts, required_block=required)


def _required_block(entry: str, everything: Sequence[Declaration], text: str) -> tuple[int, ...] | None:
    """None too where the host's compiler cannot work it out, which leaves it to the driver."""
    attributes = (token for each in everything if each.names == [entry] for token in each.tokens if token.text == "(")
    pairs = pairwise(walk(list(attributes)))
    sizes = next((given for word, given in pairs if word.text.strip("_") == "reqd_work_group_size"), None)
    if sizes is None:
        return None
    used = reachable(everything, [token.text for token in walk(sizes.inner)])
    question = [
        "typedef unsigned uint; template <long...> void __cw_sizes();",
        *(text[each.start : each.stop] for each in everything if each in used),
        "constexpr long __cw_axis(int axis, long x, long y, long z) { return axis == 0 ? x : axis == 1 ? y : z; }",
        "auto* __cw_answer = &__cw_sizes<{}>;".format(
            ", ".join(f"__cw_axis({axis}, {text[sizes.start + 1 : sizes.stop]}" for axis in range(3))
        ),
    ]
    try:
        answer = re.search(r"__cw_sizesIJLl(\d+)ELl(\d+)ELl(\d+)E", toolchain.assembly("\n".join(question), entry))
    except CompileError:
        return None
    return tuple(map(int, answer.groups())) if answer else None


def _spelling(item: Sequence[Token], name: str, aliases: Mapping[str, Sequence[str]]) -> str:
    words = ["*" if token.text == "[" else token.text for token in item if token.text != name]
    for alias, meaning in reversed(list(aliases.items())):
        words = [each for word in words for each in (meaning if word == alias else [word])]
    return " ".join(words)
