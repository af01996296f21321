"""Finished CAMB calls on disk, one file each, shared between runs and processes."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cmblenslike.base.files import prefixed, read_archive, short_digest, unprefixed, write_archive
from cmblenslike.sampling.products import Products
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.theory.spectra import Array

_VERSION = 1
_SETUP = "setup.npz"
_CALLS = "call-*.npz"


@dataclass(frozen=True, eq=False)
class Call:
    """The values of CAMB's varied inputs, and what it made of them."""

    inputs: Array
    products: Products


def _digest(values: Any) -> str:
    return short_digest(json.dumps(values, sort_keys=True))


@dataclass(frozen=True)
class CallStore:
    """The folder of calls that were made with one set-up."""

    folder: Path
    setup: CambSetup

    @classmethod
    def open(cls, root: Path, setup: CambSetup) -> "CallStore":
        """Return the fullest store under ``root`` that can serve ``setup``, or else a new one.

        Its request may be wider than that of ``setup``. New calls must then answer the wider
        one, since CAMB's sampling follows the request and a fit needs calls that are alike.
        """
        family = root / _digest({**asdict(setup), "request": None})
        stores = []
        for path in sorted(family.glob(f"*/{_SETUP}")):
            _, header = read_archive(path, kind="call store", version=_VERSION)
            request = CambSetup.from_dict(header["setup"]).request
            if not request.lacks(setup.request):
                stores.append(cls(path.parent, replace(setup, request=request)))
        if stores:
            return max(stores, key=lambda store: len(list(store.folder.glob(_CALLS))))
        folder = family / _digest(asdict(setup))
        header = {"setup": asdict(setup)}
        write_archive(folder / _SETUP, {}, header, kind="call store", version=_VERSION)
        return cls(folder, setup)

    def add(self, call: Call) -> None:
        """Save a call. Any number of processes may do so at once."""
        path = self.folder / _CALLS.replace("*", _digest(call.inputs.tolist()))
        arrays = {"inputs": call.inputs, **prefixed("products", call.products)}
        write_archive(path, arrays, {}, kind="CAMB call", version=_VERSION, compress=False)

    def calls(self) -> list[Call]:
        """Read every call."""
        paths = sorted(self.folder.glob(_CALLS))
        files = (read_archive(path, kind="CAMB call", version=_VERSION)[0] for path in paths)
        return [
            Call(np.asarray(arrays["inputs"]), unprefixed("products", arrays)) for arrays in files
        ]
