"""Reading and writing YAML that holds only plain values."""

import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from cmblenslike.base.errors import InputError


def read_yaml(path: Path) -> Any:
    """Read YAML 1.2, in which 1e-9 is a number. Python tags and repeated keys are refused."""
    try:
        return YAML(typ="safe", pure=True).load(path)
    except (OSError, TypeError, ValueError, YAMLError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except RecursionError:
        raise InputError(f"cannot read {path}: it is nested too deeply") from None


def yaml_text(values: Mapping[str, Any], *, inline_leaves: bool = False) -> str:
    """Write ``values`` in their order. ``inline_leaves`` puts the innermost groups in brackets."""
    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    # cobaya reads YAML 1.1, which needs a point in 1.0e-09 and quotes around the word "no".
    writer.version = (1, 1)
    writer.default_flow_style = None if inline_leaves else False
    writer.width = sys.maxsize  # Wrapping would part a key from its value.
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(dict(values), stream)
    return stream.getvalue().removeprefix("%YAML 1.1\n---").lstrip()
