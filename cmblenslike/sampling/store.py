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
    slices: tuple["CallStore", ...] = ()
    """Other stores whose calls serve too, since they only held some of the inputs fixed."""

    @classmethod
    def open(cls, root: Path, setup: CambSetup) -> "CallStore":
        """Return the store under ``root`` that has most calls for ``setup``, or else a new one.

        Its request may be wider than that of ``setup``. New calls must then answer the wider
        one, since CAMB's sampling follows the request and a fit needs calls that are alike.
        """
        usable = []
        for path in sorted(root.glob(f"*/*/{_SETUP}")):
            _, header = read_archive(path, kind="call store", version=_VERSION)
            stored = CambSetup.from_dict(header["setup"])
            if stored.is_slice_of(setup) and not stored.request.lacks(setup.request):
                usable.append(cls(path.parent, stored))
        if usable:
            fullest = max(usable, key=lambda store: len(store._paths()))
            setup = replace(setup, request=fullest.setup.request)
        folder = root / _digest({**asdict(setup), "request": None}) / _digest(asdict(setup))
        if not (folder / _SETUP).exists():
            header = {"setup": asdict(setup)}
            write_archive(folder / _SETUP, {}, header, kind="call store", version=_VERSION)
        alike = (store for store in usable if store.setup.request == setup.request)
        return cls(folder, setup, tuple(store for store in alike if store.folder != folder))

    def add(self, call: Call) -> None:
        """Save a call. Any number of processes may do so at once."""
        path = self.folder / _CALLS.replace("*", _digest(call.inputs.tolist()))
        arrays = {"inputs": call.inputs, **prefixed("products", call.products)}
        write_archive(path, arrays, {}, kind="CAMB call", version=_VERSION, compress=False)

    def calls(self) -> list[Call]:
        """Read every call, those of the slices included."""
        calls = []
        for store in (self, *self.slices):
            for path in store._paths():
                arrays, _ = read_archive(path, kind="CAMB call", version=_VERSION)
                varied = dict(zip(store.setup.varied, arrays["inputs"], strict=True))
                values = store.setup.held() | varied
                inputs = np.array([values[name] for name in self.setup.varied])
                calls.append(Call(inputs, unprefixed("products", arrays)))
        return calls

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob(_CALLS))
