"""Random scans, whose cells are random computations on earlier steps."""

from dataclasses import replace
from random import Random

from crosswarp.fuzz.computations import Computation, Value, as_tuple, spread
from crosswarp.fuzz.te_case import Definition, TeCase

# Keeps a state small however many steps there are. Unlike a clamp, it lets an error reach the later steps.
_WRAPPED = "(({}).astype('int32') % 17 - 8).astype(dtype)"


def draw_scan(random: Random) -> TeCase:
    drawing = Computation(random, most_elements=600)
    first = random.choice((1, 1, 1, 2))
    drawing.sizes["steps"] = first + random.choice((0, 1, 2, 2, 3, 3, 3, 4, 4, 6))
    shape = tuple(random.sample("nmp", random.choice((1, 1, 2))))
    source = drawing.input(("steps", *shape)).name
    states = [_state(drawing, source, shape, first, offset) for offset in range(random.choice((1, 1, 1, 2, 2, 3)))]

    drawing.loop = f"for t in range({first}, steps)"
    drawing.values = [now := Value(source, shape, f"{source}[t]", "t")]
    earlier = [
        [Value(state, shape, f"{state}[t - {lag}]", f"t - {lag}") for lag in range(1, first + 1)] for state, _ in states
    ]
    drawing.values += [value for lags in earlier for value in lags]
    updates = []
    for position, (state, _) in enumerate(states):
        last = random.choice(earlier[position - 1])  # In a ring, so that each state reaches the output.
        for _ in range(random.choice((0, 1, 1, 1, 2, 2) if len(states) == 1 else (0, 1, 1))):
            last = drawing.extend(last)
        other = random.choice((now, now, *earlier[position]))
        te, numpy = (
            _WRAPPED.format(f"{a} - {b}") for a, b in zip(spread(last, shape), spread(other, shape), strict=True)
        )
        updates.append(drawing.compute(shape, te, f"{state}[t] = {numpy}", [last, other]).name)
        drawing.values.pop()
        drawing.definitions[-1] = replace(drawing.definitions[-1], simpler=None)

    name, (placeholders, inits) = drawing.name("T"), zip(*states, strict=True)
    parts = ", ".join(f"[{', '.join(names)}]" for names in (inits, updates, placeholders))
    te = f"{name} = te.scan({parts}, name={name!r}){'[-1]' if len(states) > 1 else ''}"
    drawing.definitions.append(Definition(name, te, placeholders[-1], (*inits, *updates, *placeholders)))
    drawing.loop, drawing.values = "", []
    if random.random() < 0.1:
        drawing.extend(Value(name, ("steps", *shape), name))
    return drawing.case("scan", {"steps": 0.3, **dict.fromkeys("nmp", 0.04)})


def _state(drawing: Computation, source: str, shape: tuple[str, ...], first: int, offset: int) -> tuple[str, str]:
    """The names of its placeholder and its init. NumPy starts from the init at all steps, and overwrites the later."""
    state = drawing.name("h")
    te = f"{state} = te.placeholder({as_tuple(('steps', *shape))}, dtype, name={state!r})"
    drawing.definitions.append(Definition(state, te, f"{source} + {offset}", (source,)))
    init = drawing.name("T")
    position = ", ".join("tij"[: len(shape) + 1])
    body = f"lambda {position}: {source}[{position}] + {offset}"
    te = f"{init} = te.compute({as_tuple((str(first), *shape))}, {body}, name={init!r})"
    # Indexed, not sliced, so that a case which is shrunk to fewer steps fails in NumPy and not in its kernel.
    drawing.definitions.append(Definition(init, te, f"{state}[np.arange({first})]", (source, state)))
    return state, init
