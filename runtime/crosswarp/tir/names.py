"""Give variables and buffers distinct names in printed text."""

from collections.abc import Callable, Iterable


class Names:
    """Hands out each object's own name, made legal by `spell` and numbered where it is taken."""

    def __init__(self, reserved: Iterable[str] = (), spell: Callable[[str], str] = str) -> None:
        self._taken = set(reserved)
        self._spell = spell
        self._given: dict[object, str] = {}
        self._last_number: dict[str, int] = {}

    def of(self, thing: object, wish: str) -> str:
        """The name of `thing`, which is the same each time."""
        if thing not in self._given:
            name = stem = self._spell(wish)
            while name in self._taken:
                self._last_number[stem] = self._last_number.get(stem, 0) + 1
                name = f"{stem}_{self._last_number[stem]}"
            self._taken.add(name)
            self._given[thing] = name
        return self._given[thing]
