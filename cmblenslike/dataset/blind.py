"""A data set whose numbers are sealed until `unblind`, and what may be seen of it before."""

import hashlib
import io
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import prefixed, unprefixed, write_archive
from cmblenslike.dataset import FILE_FORMAT, DataSet
from cmblenslike.dataset.null_tests import NullTests

BLIND_FORMAT: dict[str, Any] = FILE_FORMAT | {"kind": "blind data set"}
_HEADER = "header"


@dataclass(frozen=True, eq=False, kw_only=True)
class BlindDataSet:
    """The null tests and settings of a data set, with the whole of it sealed beside them.

    The seal keeps anyone from seeing a number by accident, even with ``numpy.load``. It is no
    secret: the file holds all that `unblind` needs.
    """

    blocks: Mapping[str, tuple[int, int, int]]
    """Each block's number of bins, and its first and last multipole."""
    simulated: bool
    null_tests: NullTests | None
    provenance: Mapping[str, Any]
    """Without ``simulated_data``, which would give the answer away."""
    sealed: bytes = field(repr=False)
    key: str
    digest: str
    """The SHA-256 of ``sealed``, which the unblinded data set records."""
    report: bytes = field(default=b"", repr=False)
    """The picture of the build's report, after `seal`. It is empty if none was drawn."""

    @classmethod
    def of(cls, dataset: DataSet) -> Self:
        """Seal a data set."""
        arrays, header = dataset.to_archive()
        text, stream = json.dumps(header), io.BytesIO()
        np.savez_compressed(stream, allow_pickle=False, **{_HEADER: np.bytes_(text)}, **arrays)
        key = secrets.token_hex(16)
        sealed = _scrambled(stream.getvalue(), key)
        settings = dict(dataset.provenance.get("settings", {}))
        settings.pop("simulated_data", None)
        return cls(
            blocks={
                name: (len(part.bins), int(part.bins.ell_min.min()), int(part.bins.lmax))
                for name, part in dataset.parts.items()
            },
            simulated=dataset.simulated,
            null_tests=_without_tau_nl(dataset.null_tests),
            provenance={**dataset.provenance, "settings": settings},
            sealed=sealed,
            key=key,
            digest=hashlib.sha256(sealed).hexdigest(),
        )

    def unblind(self, note: str = "") -> DataSet:
        """Return the data set, with a record of this step under ``unblinded`` in its provenance.

        Parameters
        ----------
        note
            Any text to record beside the time, the seal's digest and the tests that had failed.
        """
        if hashlib.sha256(self.sealed).hexdigest() != self.digest:
            raise InputError("the sealed data set is damaged. Build it again from its store")
        with np.load(io.BytesIO(_scrambled(self.sealed, self.key)), allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop(_HEADER).item())
        dataset = DataSet.from_archive(arrays, header)
        tests = self.null_tests.tests if self.null_tests else ()
        record = {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "seal": self.digest,
            "failed_null_tests": [test.name for test in tests if test.failed],
            **({"note": note} if note else {}),
        }
        return replace(dataset, provenance={**dataset.provenance, "unblinded": record})

    def seal(self, content: bytes) -> bytes:
        """Hide the content of a file that shows the same data, such as a figure or a map."""
        return _scrambled(hashlib.sha256(content).digest() + content, self.key + self.digest)

    def unseal(self, sealed: bytes, name: str) -> bytes:
        """Undo `seal`, and refuse what another data set sealed. ``name`` is for that message."""
        opened, size = _scrambled(sealed, self.key + self.digest), hashlib.sha256().digest_size
        if hashlib.sha256(opened[size:]).digest() != opened[:size]:
            raise InputError(f"{name} is damaged, or was sealed by another run of the build")
        return opened[size:]

    def save(self, path: Path | str) -> None:
        """Write it to one NumPy archive, which `cmblenslike.load` refuses."""
        hidden = {"sealed": self.sealed, "report": self.report}
        arrays: dict[str, NDArray[Any]] = {n: np.frombuffer(b, np.uint8) for n, b in hidden.items()}
        header = {n: value for n, value in vars(self).items() if n not in (*hidden, "null_tests")}
        if self.null_tests:
            own, header["null_tests"] = self.null_tests.to_archive()
            arrays |= prefixed("null_tests", own)
        write_archive(Path(path), arrays, header, compress=False, **BLIND_FORMAT)

    @classmethod
    def from_archive(cls, arrays: Mapping[str, NDArray[Any]], header: Mapping[str, Any]) -> Self:
        """Undo `save`."""
        tests = None
        if "null_tests" in header:
            tests = NullTests.from_archive(unprefixed("null_tests", arrays), header["null_tests"])
        tests = _without_tau_nl(tests)  # Version 0.2 stored those shifts.
        plain = {name: header[name] for name in ("simulated", "provenance", "key", "digest")}
        blocks = {name: tuple(outline) for name, outline in header["blocks"].items()}
        plain |= {name: arrays[name].tobytes() for name in ("sealed", "report") if name in arrays}
        return cls(blocks=blocks, null_tests=tests, **plain)


def _without_tau_nl(found: NullTests | None) -> NullTests | None:
    """Leave out the shifts in tau_NL, which grow with tau_NL itself, as their errors do."""
    if found is None:
        return None
    tests = [
        replace(test, shift=None) if test.shift and test.shift.quantity == "tau_NL" else test
        for test in found.tests
    ]
    return replace(found, tests=tuple(tests))


def _scrambled(content: bytes, key: str) -> bytes:
    """Combine bytes with a stream that ``key`` gives. Doing so twice gives them back."""
    stream = np.frombuffer(hashlib.shake_256(key.encode()).digest(len(content)), np.uint8)
    return (np.frombuffer(content, np.uint8) ^ stream).tobytes()
