"""Translate and compile a kernel once, and keep it in the cache."""

import gc
import hashlib
import pickle
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np

from crosswarp.engine import added_barriers
from crosswarp.engine.coverage import collectors
from crosswarp.engine.ir import Program
from crosswarp.engine.launch import NO_LIBERTIES, Liberties, Source
from crosswarp.engine.native import machine
from crosswarp.engine.native.lowering import Layout, lower
from crosswarp.engine.native.request import packed
from crosswarp.engine.spirv.cooperative import has_matrices
from crosswarp.engine.worst.fusing import fuse
from crosswarp.runtime.cache import cached_file

Barriers = tuple[added_barriers.Added, ...]


@cache
def engine_version() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


@contextmanager
def without_collections() -> Iterator[None]:
    """Translating makes millions of objects and frees few, and the collector would walk them all again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def translate_kernel(
    binary: bytes,
    entry: str,
    width: int,
    is_ptx: bool,
    nulls: frozenset[int] = frozenset(),
    liberties: Liberties = NO_LIBERTIES,
) -> tuple[Program, dict[str, str]]:
    """A front end is imported only when the cache lacks a kernel of its."""
    if is_ptx:
        from crosswarp.engine.ptx.translate import translate as translate_ptx

        return translate_ptx(binary.decode(errors="replace"), entry, width, liberties.worst_case), {}
    from crosswarp.engine.spirv.translate import translate

    return translate(binary, entry, width, nulls, liberties)


class Prepared:
    """Most launches are over before an optimizer would be. So code is optimized only once one proves to be long."""

    layout: Layout
    texts: dict[str, str]
    """The files whose text the module holds."""

    def __init__(
        self,
        binary: bytes,
        entry: str,
        width: int,
        is_ptx: bool,
        nulls: frozenset[int],
        counts: bool,
        added: Barriers,
        liberties: Liberties,
        most_turns: int,
    ) -> None:
        @without_collections()
        def produce(path: Path) -> None:
            program, texts = translate_kernel(binary, entry, width, is_ptx, nulls, liberties)
            for barrier in added:
                added_barriers.add(program, barrier)
            if liberties.worst_case:
                fuse(program, liberties.worst_case)
            text, layout = lower(program, machine.has_halves(), counts, most_turns)
            path.write_bytes(pickle.dumps((zlib.compress(text.encode(), 1), layout, texts)))

        key: list[str | bytes] = [engine_version(), *machine.identity(), binary, entry, f"{width} {counts}"]
        key += map(ascii, (liberties, most_turns, *added, *sorted(nulls)))
        self._text, self.layout, self.texts = pickle.loads(cached_file(key, ".thread", produce).read_bytes())
        self.sites = b"".join(map(packed, self.layout.sites))
        self._code = hashlib.sha256(
            b"".join([engine_version(), repr(machine.identity()).encode(), self._text])
        ).digest()
        self.identity = hashlib.sha256(self._code + self.sites + repr(self.layout.points).encode()).digest()
        """Equal for kernels that the core cannot tell apart, such as those that differ only in names and lines."""
        self.is_hot = False
        self.stored: set[int] = set()
        """The storages that a launch has stored to, which spares the next one a false start."""
        self.noted = np.zeros(len(self.layout.sites), np.uint8)
        """The same for the sites whose reads of shared memory a store has followed with no barrier between."""

    @cached_property
    def lines(self) -> set[tuple[str | None, int]]:
        """Those at which it has a site, and the calls that lead there."""
        places = {each for site in self.layout.sites for each in added_barriers.chain(site.place)}
        return {(each.file, each.line) for each in places}

    def _load(self, optimizes: bool) -> machine.Loaded:
        def produce(path: Path) -> None:
            path.write_bytes(machine.compile_text(zlib.decompress(self._text).decode(), optimizes))

        machine.core()
        return machine.Loaded(cached_file([self._code, str(optimizes)], ".o", produce).read_bytes())

    @cached_property
    def _quick(self) -> machine.Loaded:
        return self._load(False)

    @cached_property
    def _optimized(self) -> machine.Loaded:
        return self._load(True)

    def code(self) -> int:
        return (self._optimized if self.is_hot else self._quick).address()


_recent = lru_cache(64)(Prepared)


@without_collections()
def translated(source: Source, width: int) -> Program:
    return translate_kernel(source.binary, source.entry, width, source.is_ptx, source.nulls)[0]


def prepare(source: Source, width: int, added: Barriers = ()) -> Prepared:
    """In SPIR-V, only cooperative matrices make the code depend on the width."""
    width *= source.is_ptx or has_matrices(source.binary)
    counts = bool(collectors) and not source.is_generated and not added
    return _recent(
        source.binary,
        source.entry,
        width,
        source.is_ptx,
        source.nulls,
        counts,
        added,
        source.liberties,
        source.most_turns,
    )
