"""The error that users see."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, option or value cannot be used. The message names it and the cause."""


@contextmanager
def errors_of(origin: object) -> Iterator[None]:
    """Put a file, a key or any other ``origin`` that has a name before each error raised within."""
    try:
        yield
    except InputError as error:
        if not origin:
            raise
        raise InputError(f"{origin}: {error}") from error


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a ``value`` of ``option`` that is not among ``choices``, and list them."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option}: {value!r} is not one of {', '.join(choices)}")
