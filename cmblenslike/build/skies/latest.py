"""Holding on to the sky in hand, so that the parts of a build need not each make it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

_Value = TypeVar("_Value")


class LatestSky:
    """What has been made of one sky, until another is asked for."""

    def __init__(self, *, is_shared: bool = False) -> None:
        """Unless it ``is_shared``, nothing is held, which saves the memory."""
        self._is_shared = is_shared
        self._sky: Hashable = None
        self._made: dict[Hashable, Any] = {}

    def get(self, sky: Hashable, what: Hashable, make: Callable[[], _Value]) -> _Value:
        """Return ``what`` of ``sky``, and call ``make`` for it only the first time."""
        if not self._is_shared:
            return make()
        if sky != self._sky:
            self._sky, self._made = sky, {}
        if what not in self._made:
            self._made[what] = make()
        return cast(_Value, self._made[what])
