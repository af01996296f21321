"""The kinds of task that a build has, and everything that their records hold."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict, cast

from numpy.typing import NDArray

from cmblenslike.base.files import prefixed, short_digest
from cmblenslike.maps.grids import Harmonics
from cmblenslike.theory.spectra import Array, Matrices, Spectra

TaskKind = Literal[
    "data",  # The data: the user's maps, or one more simulated sky.
    "simulation",  # A simulation, also paired with the data and with the one before it.
    "unpaired",  # A simulation by itself, where no N0 needs those pairs.
    "held_out",  # A simulated sky that is only analysed, as the data are.
    "modulated",  # A simulation with and without a known modulation, for k_L.
    "n1",  # Two skies with and without their lenses in common, for N1.
    "digests",  # No sky: what is known of the user's files.
]


class Task(NamedTuple):
    """One piece of work, named by everything beyond its folder's key that it depends on."""

    kind: TaskKind
    index: int  # type: ignore[assignment]
    inputs: tuple[str, ...] = ()
    """The digests of the files that it reads, or of a held-out sky's truth."""
    served_by: "Task | None" = None
    """Another whose record would do as well."""

    @property
    def file_name(self) -> str:
        """A name that changes with ``inputs``."""
        suffix = f"-{short_digest(' '.join(self.inputs))}" if self.inputs else ""
        return f"{self.kind}-{self.index:05d}{suffix}.npz"


class Record(TypedDict, total=False):
    """The result of a task. Spectra are raw C_l from l = 0, in uK^2 for the CMB.

    The first five keys are in the folders of spectra. The others are in those of reconstructions,
    whose class `Reconstruction` gives the shapes of estimates and of their powers. In a file,
    ``record["pseudo"]["tt"]`` is the array ``pseudo/tt``.
    """

    pseudo: Spectra
    """The masked maps' ``tt``, ... to lmax, across the splits, with the beams in them.

    With pure B modes it also has ``bc`` and ``cc`` of `cmblenslike.maps.pure_b`.
    """
    splits: Spectra
    """If there are several splits and they are not ours: each one's own, as (split, l)."""
    parity: Spectra
    """The masked ``eb`` and ``tb`` of the splits' mean."""
    unlensed: Spectra
    """If we simulated it: the whole sky's spectra before lensing, with no beam or noise."""
    lensed: Spectra
    """The same after lensing."""

    filtered: Matrices
    """But for a modulation: the `Reconstruction.n0_spectra`."""
    estimate: Harmonics
    """Of the data, and of all skies if there is a mean field."""
    potential: Harmonics
    """Beside a lensing ``estimate``: the input phi, if it is known, as (1, coefficient)."""
    split_noise: Array
    """If cross-only: the instrument's noise in the power of ``estimate``."""

    power: Array
    """That of ``estimate``, less any ``split_noise``.

    This and the next two are stored only if there is no mean field. Otherwise the reduction makes
    them from ``estimate`` and ``potential``, once the mean field is known.
    """
    with_input: Array
    """If phi is known: its spectrum with the lensing estimate's gradient, as (L,)."""
    input: Array
    """The spectrum of that phi, as (L,)."""
    with_mean_field: Array
    """Never stored: the first row's spectrum with the mean field, as (L,)."""
    dipole: Array
    """Never stored: the (1, x, y, z) of the first row, with its mean field."""
    first_power: Array
    """Never stored: the first estimator's own power, even if there is a second, as (L,)."""

    data_sim: Array
    """``simulation``: the power of the estimate with one leg from it and one from the data."""
    sim_sim: Array
    """``simulation``, but for the first: the same with the simulation before it."""
    sim_sim_split_noise: Array
    """Beside ``sim_sim``, if cross-only: the ``split_noise`` of that estimate."""

    field: Harmonics
    """``modulated``: the modulation f, as (1, coefficient)."""
    change: Harmonics
    """``modulated``: what f adds to the estimate."""
    n1: Array
    """``n1``: one sample of the lensing estimate's N1."""
    matching: Array
    """For power matching: the filtered TT, EE and BB, as (pair of splits, field, l)."""
    rows: NDArray[Any]
    """``digests``: the stamp and the digest of each file, as text of shape (file, 2)."""


def to_arrays(record: Record) -> dict[str, NDArray[Any]]:
    """Return the arrays of ``record`` by their names in a file."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in cast(dict[str, Any], record).items():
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
            record[name] = array
    return cast(Record, record)
