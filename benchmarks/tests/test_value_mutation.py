import numpy as np
import pytest

import crosswarp as cw
from benchmarks.value_faults import Site, planting
from benchmarks.value_mutation import MARKS, Outcome, draw, tables, update_docs
from crosswarp import ops, te, testing


@pytest.mark.parametrize(("fault", "kept"), [("half", 38), ("last", 74), ("tail", 64)])
def test_just_the_named_terms_are_dropped_and_the_definition_stays_whole(fault, kept):
    dev, x = cw.device("cpu"), te.placeholder((2, 75), name="x")
    y, data = ops.sum(x, 1), testing.integer_data((2, 75))
    with planting(lambda site: site.fault.startswith(fault)):
        module = cw.build(ops.schedule([y], dev.target), [x, y], dev.target)
    testing.assert_conforms(module, dev, [data], lambda x: x[:, :kept].sum(1), exact=True)
    with pytest.raises(AssertionError):
        testing.assert_conforms(module, dev, [abs(data)], lambda x: np.sum(x, 1))


def test_one_site_of_each_kind_is_drawn_and_every_long_or_float16_one():
    sites = [Site("a", ""), Site("a", ""), Site("b", ""), Site("b", "", long=True), Site("b", "", float16=True)]
    assert {tuple(draw(sites, str(seed))) for seed in range(20)} == {(0, 2, 3, 4), (1, 2, 3, 4)}


def test_the_tables_count_survivors_and_replace_those_of_the_page(tmp_path):
    site = Site("last term dropped", "", long=True)
    outcomes = [Outcome("", "sums", site, True), Outcome("", "sums", Site("dropped guard", ""), False)]
    page = tmp_path / "page.md"
    page.write_text(f"before\n{MARKS[0]}\nstale\n{MARKS[1]}\nafter\n")
    update_docs(page, tables(outcomes))
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("before", "after")
    assert "stale" not in lines
    assert "| All | 2 | 1 (50.0%) |" in lines
    assert "| In the statements of a kernel | 1 | 0 (0.0%) |" in lines
    assert "| Of those, from one of 2,000 terms or more | 1 | 1 (100.0%) |" in lines
