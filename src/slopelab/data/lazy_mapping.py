"""A mapping that computes each value on first access."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


class LazyMapping[Key, Value](Mapping[Key, Value]):
    """A read-only mapping of each key in `arguments` to `compute(arguments[key])`, memoised."""

    def __init__(self, arguments: Mapping[Key, Any], compute: Callable[[Any], Value]) -> None:
        self._arguments = arguments
        self._compute = compute
        self._values: dict[Key, Value] = {}

    def __getitem__(self, key: Key) -> Value:
        if key not in self._values:
            self._values[key] = self._compute(self._arguments[key])
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._arguments

    def __iter__(self) -> Iterator[Key]:
        return iter(self._arguments)

    def __len__(self) -> int:
        return len(self._arguments)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} keys>"
