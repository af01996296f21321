"""The kinds of task that a build has, and everything that their records hold."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, cast

from numpy.typing import NDArray

from cmblenslike.base.files import prefixed, short_digest
from cmblenslike.maps.grids import Harmonics
from cmblenslike.theory.spectra import Array, Matrices, Spectra

TaskKind = Literal[
    "data",  # The data: the user's maps, or one more simulated sky.
    "simulation",  # A simulation, also paired with the data and with the one before it.
    "unpaired",  # A simulation by itself, where no N0 needs those pairs.
    "held_out",  # A simulated sky that is only analysed, as the data are.
    "power",  # A simulation's filtered power, to be matched with the data's.
    "modulated",  # A simulation with and without a known modulation, for k_L.
    "n1",  # Two skies with and without their lenses in common, for N1.
    "digests",  # No sky: what is known of the user's files.
]


@dataclass(frozen=True)
class Task:
    """One piece of work, named by everything beyond the shared settings that it depends on."""

    kind: TaskKind
    index: int
    variant: str = ""
    """A held-out sky's truth as JSON, or the records from files that set the power matching."""
    inputs: tuple[Hashable, ...] = ()
    """What stands for each of the user's files that it reads."""
    skies: tuple[int, ...] = ()
    """The simulations that it reads."""

    @property
    def file_name(self) -> str:
        """A name that changes with ``variant`` and with ``inputs``."""
        depends_on = repr([self.variant, list(self.inputs)])
        suffix = f"-{short_digest(depends_on)}" if self.variant or self.inputs else ""
        return f"{self.kind}-{self.index:05d}{suffix}.npz"


class Record(TypedDict, total=False):
    """The result of a task. Each key says which tasks have it.

    "Skies" are the tasks ``data``, ``simulation``, ``unpaired`` and ``held_out``. Spectra are raw
    C_l from l = 0, in uK^2 for the CMB. Estimates and their powers are unnormalized, with a row
    for the gradient and, for lensing, one for the curl. They are named by their estimator
    (``lensing``, ``tau_nl``, ``tau_nl.second``), and powers by their source (``lensing``,
    ``tau_nl``), whatever the user calls the reconstruction: a part has at most one of each
    source. Pairs of maps run (0, 0), (0, 1), ..., (1, 1), ..., as far as there are maps.

    In a file, ``record["pseudo"]["tt"]`` is the array ``pseudo/tt``.
    """

    pseudo: Spectra
    """Skies: the masked maps' ``tt``, ... to lmax, across the splits, with the beams in them.

    With ``mask.pure_b`` it also has ``bc`` and ``cc`` of `cmblenslike.maps.pure_b`.
    """
    splits: Sequence[Spectra]
    """Skies of several splits from files: each one's own. Filed as ``split_0``, ``split_1``, ..."""
    parity: Spectra
    """Polarized skies, but not version 0.1's: the masked ``eb`` and ``tb`` of the splits' mean."""
    unlensed: Spectra
    """Skies that we simulate: the whole sky's spectra before lensing, with no beam or noise."""
    lensed: Spectra
    """The same after lensing."""
    filtered: Matrices
    """Skies, with lensing: the spectra of its filtered maps, as (pair of maps, l, 3, 3).

    A cross-only estimator has one row, the mean over every two different splits.
    """

    estimate: Mapping[str, Harmonics]
    """The data, and all skies if there is a mean field: each estimate, as (row, coefficient)."""
    potential: Harmonics
    """Beside a lensing ``estimate``: the input phi, if it is known, as (1, coefficient)."""
    split_noise: Mapping[str, Array]
    """Skies, if cross-only: the instrument's noise in the power of ``estimate``, as (row, L)."""

    power: Mapping[str, Array]
    """Skies: each source's power, less any ``split_noise``, as (row, L).

    This and the next two are stored only if there is no mean field. Otherwise `Measurements` makes
    them from ``estimate`` and ``potential``, once the mean field is known.
    """
    with_input: Array
    """Skies whose phi is known: its spectrum with the lensing estimate's gradient, as (L,)."""
    input: Array
    """The spectrum of that phi, as (L,)."""
    with_mean_field: Array
    """Never stored: the lensing gradient's spectrum with the mean field, as (L,)."""
    dipole: Array
    """Never stored: the (1, x, y, z) of the ``tau_nl`` estimate, with its mean field."""
    first_power: Array
    """Never stored: that estimate's own power, even if there is a second, as (L,)."""

    with_data: Mapping[str, Array]
    """``simulation``: the ``power`` of the estimate with one leg from it and one from the data."""
    with_previous: Mapping[str, Array]
    """``simulation``, but for the first: the same with the simulation before it."""
    split_noise_with_previous: Mapping[str, Array]
    """Beside ``with_previous``, if cross-only: the ``split_noise`` of that estimate."""

    matching: Array
    """``power``: the filtered TT, EE and BB, as (pair of splits, field, l). Filed as ``power``."""
    field: Harmonics
    """``modulated``: the modulation f, as (1, coefficient)."""
    change: Mapping[str, Harmonics]
    """``modulated``: what f adds to each modulation estimate."""
    n1: Array
    """``n1``: one sample of the lensing estimate's N1, as (row, L)."""
    rows: NDArray[Any]
    """``digests``: the stamp and the digest of each file, as text of shape (file, 2)."""


def to_arrays(record: Record) -> dict[str, NDArray[Any]]:
    """Return the arrays of ``record`` by their names in a file."""
    arrays: dict[str, NDArray[Any]] = {}
    entries = cast(dict[str, Any], record).copy()
    entries |= {f"split_{index}": own for index, own in enumerate(entries.pop("splits", []))}
    for key, value in entries.items():
        name = "power" if key == "matching" else key
        arrays |= prefixed(name, value) if isinstance(value, Mapping) else {name: value}
    return arrays


def to_record(arrays: Mapping[str, NDArray[Any]]) -> Record:
    """Undo `to_arrays`."""
    record: dict[str, Any] = {}
    for name, array in arrays.items():
        group, _, member = name.partition("/")
        if member:
            record.setdefault(group, {})[member] = array
        else:
            record["matching" if name == "power" else name] = array
    while (name := f"split_{len(record.get('splits', []))}") in record:
        record.setdefault("splits", []).append(record.pop(name))
    return cast(Record, record)
