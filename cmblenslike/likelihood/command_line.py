"""The inputs that one of cobaya's commands was given.

cobaya-install and cobaya-bib tell a class nothing of the run's options, and cobaya-post shows a
likelihood nothing of the chain. Their input files say both. Where cobaya is called from Python
there are none, and those who ask here say what they could not do.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cobaya.input import get_info_path, load_input, split_prefix
from cobaya.tools import str_to_list
from cobaya.yaml import yaml_load_file


def _inputs() -> Iterator[Mapping[str, Any]]:
    """Yield each input of a program such as ``cobaya-install`` or ``python -m cobaya.install``."""
    program, *arguments = sys.argv
    if any(part.partition("-")[0] == "cobaya" for part in Path(program).parts[-2:]):
        for argument in arguments:
            is_file = argument.lower().endswith((".yaml", ".yml")) and Path(argument).is_file()
            yield load_input(argument) if is_file else {"likelihood": {argument: {}}}


def blocks_on_command_line(class_name: str) -> list[Mapping[str, Any]]:
    """Return the options of each likelihood of one of our classes. Its bare name has none."""
    found = []
    for info in _inputs():
        for name, block in (info.get("likelihood") or {}).items():
            options = block if isinstance(block, Mapping) else {}
            parts = str(options.get("class") or name).split(".")
            if (parts[0], parts[-1]) == ("cmblenslike", class_name):
                found.append(options)
    return found


def likelihoods_of_reweighted_chain() -> dict[str, Any] | None:
    """Return the blocks of the chain's likelihoods that cobaya-post keeps, if they can be found."""
    for info in _inputs():
        if info.get("post") and info.get("output"):
            path = Path(get_info_path(*split_prefix(info["output"])))
            chain = yaml_load_file(str(path)) if path.is_file() else info
            removed = str_to_list((info["post"].get("remove") or {}).get("likelihood") or [])
            return {n: b for n, b in (chain.get("likelihood") or {}).items() if n not in removed}
    return None
