"""The names of reconstructions: which is a block, and which takes after another."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from cmblenslike.base.errors import require_choice
from cmblenslike.base.settings import LowerCase, Settings

SOURCE_OF_BLOCK = {"lensing": "lensing", "tau_nl": "modulation"}
SOURCES = ("lensing", "modulation", "rotation")


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise ValueError(f"{name!r} is no name: use up to 40 ASCII letters, digits, _ and -")
    return name


Name = Annotated[str, LowerCase, AfterValidator(_check_name)]
"""Of a reconstruction or of maps. It is kept in lower case, and can be a folder's name."""


def with_blocks_chosen(given: Mapping[Any, Any]) -> dict[str, Any]:
    """Write out each ``like``, and move the blocks from ``reconstructions`` to their own keys."""
    values = _lower_keys(given)
    others = values.get("reconstructions") or {}
    if not isinstance(others, Mapping):
        return values
    entries = {name: _as_dict(entry) for name, entry in _lower_keys(others).items()}
    chosen = {key: key for key in SOURCE_OF_BLOCK if key in entries}
    for key, source in SOURCE_OF_BLOCK.items():
        block = _as_dict(values.get(key))
        if isinstance(block, str):
            chosen[key] = block.lower()
        elif isinstance(block, dict) and entries:
            name = chosen[key] = str(block.get("name") or key).lower()
            if name in entries:
                raise ValueError(f"the reconstruction {name} is given twice")
            entries[name] = block
        for name in key, chosen.get(key, key):
            if isinstance(entries.get(name), dict):
                entries[name].setdefault("source", source)
    complete = {name: _inherited(entries, name) for name in entries}
    for key, name in chosen.items():
        require_choice(key, name, complete)
        block = complete.pop(name)
        values[key] = block | {"name": name} if isinstance(block, dict) and name != key else block
    return values | {"reconstructions": complete}


def _as_dict(entry: object) -> Any:
    return _lower_keys(dict(entry)) if isinstance(entry, Mapping | Settings) else entry


def _lower_keys(values: Mapping[Any, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in values.items():
        if str(key).lower() in lowered:
            raise ValueError(f"{key} is given twice")
        lowered[str(key).lower()] = value
    return lowered


def _inherited(entries: Mapping[str, Any], name: str, within: tuple[str, ...] = ()) -> Any:
    """Return the entry ``name``, with what it leaves out taken from the one that it is ``like``."""
    entry = entries[name]
    if not isinstance(entry, dict) or "like" not in entry:
        return entry
    other = str(entry["like"]).lower()
    require_choice(f"reconstructions.{name}.like", other, entries)
    if other in (name, *within):
        raise ValueError(f"reconstructions.{name}.like: it goes round in a circle")
    given = _inherited(entries, other, (name, *within))
    given = given if isinstance(given, dict) else {}
    is_peer = (
        str(entry.get("source", given.get("source"))).lower() == str(given.get("source")).lower()
    )
    merged = given | {"name": None, "compared_with": other if is_peer else None} | entry
    return {key: value for key, value in merged.items() if key != "like"}
