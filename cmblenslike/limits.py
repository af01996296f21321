"""Sizes beyond which input is refused before anything is allocated."""

from cmblenslike.errors import InputError

MAX_ELL = 20_000
MAX_NSIDE = 8192
MAX_BANDPOWERS = 20_000
MAX_SIMULATIONS = 100_000


def require_at_most(what: str, value: int, limit: int) -> None:
    """Refuse ``value`` if it is above ``limit``."""
    if value > limit:
        raise InputError(f"{what} is {value}, above the limit of {limit}")
