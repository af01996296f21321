"""The command line that one of cobaya's programs would have."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from cobaya.yaml import yaml_dump


@contextmanager
def command_line(program, info):
    """Stand in for ``program`` given an input's file, or a component's bare name."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "run.yaml")
        path.write_text(yaml_dump(info))
        with patch("sys.argv", [program, info if isinstance(info, str) else str(path)]):
            yield
