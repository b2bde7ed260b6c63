"""A run as a table and a plot, and their place in the docs."""

from pathlib import Path

from benchmarks.results import Figure, Ratio, Result, Run, rate

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
GPU_PAGE = PAGE.with_name("gpu.md")
_BEGIN, _END = "<!-- results -->", "<!-- end of results -->"
HEADINGS = ("Work", "crosswarp", "Share of the machine", "Against", "Theirs", "Our speed over theirs", "Goal")


def _figure(figure: Figure) -> str:
    value = figure.value.median
    if figure.unit == "B":
        return f"{value / 2**20:.1f} MiB"
    scale, unit = next(
        (scale, unit) for scale, unit in ((1e6, "µs"), (1e3, "ms"), (1, "s")) if value * scale < 999.5 or scale == 1
    )
    return f"{value * scale:.3g} {unit}" + (f", {rate(figure.flops / value, 'FLOP')}" if figure.flops else "")


def _goal(ratio: Ratio) -> str:
    return "" if ratio.goal is None else f"{ratio.goal:g}, {'met' if ratio.met else 'MISSED'}"


def cells(result: Result) -> list[tuple[str, ...]]:
    """A line for each rival."""
    if not result.figures:
        why = f"FAILED: {result.error}" if result.error else f"not run: {result.not_run}"
        return [(result.title, why, "", "", "", "", "")]
    rivals = [
        (ratio.against, _figure(figure), f"{v.median:.2f} ({v.low:.2f} to {v.high:.2f})", _goal(ratio))
        for ratio, figure in zip(result.ratios, result.figures[1:], strict=True)
        for v in [ratio.value]
    ]
    rivals += [(name, f"missing: {reason}", "", "") for name, reason in result.missing.items()]
    share = "" if result.share_of_roof is None else f"{result.share_of_roof:.0%} of {result.roof}"
    if result.share_of_roof is not None and result.share_goal is not None:
        share += f"; goal {result.share_goal:.0%}, {'met' if result.share_of_roof >= result.share_goal else 'MISSED'}"
    ours = (result.title, _figure(result.figures[0]), share)
    return [(*(("",) * 3 if line else ours), *rival) for line, rival in enumerate(rivals)]


def _versions(run: Run) -> dict[str, str]:
    return {name: text for result in run.results for name, text in result.versions.items()}


def _same_conditions(one: Run, other: Run) -> bool:
    """A page names each device and peer once, so all of its rows must have used those."""
    ours, theirs = _versions(one), _versions(other)
    same_machine = (one.processor, one.threads, one.tuned) == (other.processor, other.threads, other.tuned)
    return same_machine and all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())


def conditions(run: Run) -> list[str]:
    versions = _versions(run)
    machine = f"{run.date}, {run.processor}, {run.threads} threads, load {run.busy:.1f} before the run"
    return [
        f"{machine}; {'tuned' if run.tuned else 'untuned'}",
        *(f"{name}: {versions[name]}" for name in sorted(versions)),
    ]


def markdown(run: Run) -> str:
    lines = [HEADINGS, ("---",) * len(HEADINGS), *(line for result in run.results for line in cells(result))]
    table = ["| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in line) + " |" for line in lines]
    return "\n".join([*table, "", *(f"- {line}" for line in conditions(run))])


def plot(run: Run, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure as Canvas

    bars = [(f"{result.title}: {ratio.against}", ratio) for result in run.results for ratio in result.ratios]
    canvas = Canvas((10, 1.2 + 0.24 * len(bars)), layout="constrained")
    axes = canvas.subplots()
    for place, (_, ratio) in enumerate(bars):
        value = ratio.value
        colour = "#8fa3b8" if ratio.goal is None else "#2a7ab0" if ratio.met else "#d9622b"
        axes.barh(place, value.median - 1, left=1, color=colour)
        axes.plot([value.low, value.high], [place, place], color="black", linewidth=0.8)
        if ratio.goal is not None:
            axes.plot(ratio.goal, place, "kd", markersize=4)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [label for label, _ in bars], fontsize=8)
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.set_xlabel("Our speed over theirs, with quartiles. A diamond is the goal, and orange misses it.", fontsize=9)
    axes.grid(axis="x", alpha=0.3)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "crosswarp"}):
        canvas.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def update_docs(run: Run, order: list[str], page: Path = PAGE) -> None:
    """Rows that this run left out keep their figures, if they were taken under the same conditions."""
    data = page.with_suffix(".json")
    results = {result.row: result for result in run.results}
    if results.keys().isdisjoint(order):
        return
    if data.exists() and _same_conditions(earlier := Run.read(data), run):
        results = {result.row: result for result in earlier.results} | results
    whole = Run(**{**vars(run), "results": [results[name] for name in order if name in results]})
    whole.write(data)
    plot(whole, page.with_suffix(".svg"))
    before, _, rest = page.read_text().partition(_BEGIN)
    picture = f"![Our speed over each rival's]({page.with_suffix('.svg').name})"
    page.write_text(f"{before}{_BEGIN}\n{picture}\n\n{markdown(whole)}\n{_END}{rest.partition(_END)[2]}")
