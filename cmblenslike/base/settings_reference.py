"""The reference of a settings file's keys, made from the docstrings of their classes."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from textwrap import indent
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from cmblenslike.base.errors import require_choice
from cmblenslike.base.settings import Settings


def reference(root: type[Settings], title: str, key: str | None = None) -> str:
    """Return the meaning and default of every key as Markdown, or of one top ``key``'s.

    There is a section for each group of keys. A group that serves in several places is described
    at the first of them.
    """
    groups, titles = [(root, "")], {root: ""}
    sections: dict[str, str] = {}
    entries: dict[str, str] = {}
    for group, path in groups:  # The list grows as groups are found.
        meanings, lines = _meanings(group), []
        for name, field in group.model_fields.items():
            here = f"{path}.{name}".lstrip(".")
            inner = dict(_groups_in(field.annotation, here))
            for own in [each for each in inner if each not in titles]:
                titles[own] = inner[own] + (_mark(own) if len(inner) > 1 else "")
                groups.append((own, inner[own]))
            see = " or ".join(f"`{titles[own]}`" for own in inner)
            text = meanings.get(name, "") + f" Its keys are those under {see}." * bool(see)
            lines.append(indent(f"- `{name}`{_values(field)}: {text}", "  ").lstrip())
            entries.setdefault(here, lines[-1])
        heading = f"## {titles[group]}" if path else f"# {title}"
        sections[titles[group]] = "\n".join([heading, "", _plain(group.__doc__), "", *lines])
    if not key:
        return "\n\n".join(sections[name] for name in sorted(sections))
    require_choice("key", key, root.model_fields)
    under = (name for name in sorted(sections) if re.match(rf"{re.escape(key)}\b", name))
    return "\n\n".join([entries[key], *(sections[name] for name in under)])


def _meanings(group: type[Settings]) -> dict[str, str]:
    """Return the text that follows each field, in a class and in those that it extends."""
    meanings = {}
    for own in reversed([each for each in group.__mro__ if issubclass(each, Settings)]):
        (definition,) = ast.parse(inspect.getsource(own)).body
        for pair in pairwise(getattr(definition, "body", [])):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    meanings[name] = _plain(text)
    return meanings


def _plain(docstring: str | None) -> str:
    return inspect.cleandoc(docstring or "").replace("``", "`")


def _groups_in(annotation: Any, path: str) -> Iterator[tuple[type[Settings], str]]:
    is_class = get_origin(annotation) is None and inspect.isclass(annotation)
    if is_class and issubclass(annotation, Settings):
        yield annotation, path
    for argument in get_args(annotation):
        yield from _groups_in(argument, f"{path}.NAME" if get_origin(annotation) is dict else path)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    arguments = () if get_origin(annotation) is dict else get_args(annotation)
    return [choice for argument in arguments for choice in _choices(argument)]


def _mark(group: type[Settings]) -> str:
    """Tell a group from the others that may stand in its place, by its kind or its first key."""
    fields = group.model_fields
    for name in {"kind", "source"} & fields.keys():
        return f" with {name}: " + ", ".join(_choices(fields[name].annotation))
    return f" with {next(iter(fields))}"


def _values(field: FieldInfo) -> str:
    """Return any choices, and the default unless that is to leave it out."""
    notes = [", ".join(f"`{choice}`" for choice in _choices(field.annotation))]
    if field.is_required():
        notes.append("required")
    elif field.default_factory is None and field.default not in (None, ()):
        default = field.default if isinstance(field.default, str) else json.dumps(field.default)
        notes.append(f"default `{default}`")
    return f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
