"""A cache of a few large things."""

from collections.abc import Callable, Hashable


class Recent[Value]:
    """Keeps the `most` values that were last asked for. Unlike `lru_cache`, it makes room before it makes a value.

    >>> recent = Recent(2)
    >>> [recent.get(key, lambda: made) for made, key in enumerate("abacab")]
    [0, 1, 0, 3, 0, 5]
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: dict[Hashable, Value] = {}

    def forget(self, key: Hashable) -> None:
        del self._values[key]

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._values and len(self._values) == self._most:
            del self._values[next(iter(self._values))]
        self._values[key] = self._values.pop(key) if key in self._values else make()
        return self._values[key]
