"""The error that users see."""

from collections.abc import Collection


class InputError(ValueError):
    """A file, option or value cannot be used. The message names it and the cause."""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a ``value`` of ``option`` that is not among ``choices``, and list them."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option}: {value!r} is not one of {', '.join(choices)}")
