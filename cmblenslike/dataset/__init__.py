"""The data set: the one thing that builders and likelihood share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import prefixed, unprefixed, write_archive
from cmblenslike.base.limits import MAX_BANDPOWERS, require_at_most
from cmblenslike.base.precision import hartlap_factor, precision_matrix
from cmblenslike.dataset import names
from cmblenslike.dataset.bandpowers import (
    Bandpowers,
    Indices,
    TauNLSpectrum,
    require_array,
)
from cmblenslike.dataset.dipole import ModulationDipole
from cmblenslike.dataset.null_tests import NullTests
from cmblenslike.dataset.priors import Prior
from cmblenslike.dataset.series import Series
from cmblenslike.fiducial import fiducial_arrays, fiducial_from_arrays
from cmblenslike.theory.block_names import block_name, is_lensing
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import Array, Spectra
from cmblenslike.theory.terms import block_slices

_Value = TypeVar("_Value")
CROSS_TERMS = ("E8", "D4")
CROSS_TERMS_IN_WORDS = "CMB spectra and lensing share the same lenses (E8) and the same CMB (D4)."
FILE_FORMAT: dict[str, Any] = {"kind": "data set", "version": 3}
PUBLISHED = "published"
"""The start of the name of each covariance term that came with the data."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DataSet:
    """Labelled bandpowers, their covariance as named terms, and how they were made.

    `cmblenslike.load` opens one, and the commands ``forecast``, ``join`` and ``build`` make one.
    The Gaussian blocks form one vector of `size` bandpowers, `values`, in which `slices` locates
    each. The tau_NL block stands apart, with a covariance of its own. No method changes a data
    set: those that select or cut return a new one.

    Raises
    ------
    InputError
        If a block has an unknown name, or an array has the wrong shape or holds NaN or inf.
    """

    blocks: Mapping[str, Bandpowers]
    """The Gaussian blocks, by name: ``EXPERIMENT.SPECTRUM``, or the spectrum alone in a set of one
    experiment. Each experiment's tt, te, ee and bb come first, and then each one's pp."""
    terms: Mapping[str, Mapping[tuple[str, str], Array]]
    """The covariance is the sum of these. Each holds a matrix for each pair of blocks that it
    couples, each pair once: ``terms["E8"]["tt", "pp"]`` has a row for each tt bandpower and a
    column for each pp bandpower, in the product of their units."""
    sample_sizes: Mapping[str, int] = field(default_factory=dict)
    """The number of simulations behind each term that is a sample covariance."""
    tau_nl: TauNLSpectrum | None = None
    """The modulation spectrum, which is taken to be independent of the Gaussian blocks."""
    dipoles: Mapping[str, ModulationDipole] = field(default_factory=dict)
    """The dipole of each modulation that a build reconstructed, by that reconstruction's name."""
    lensing_alone: "DataSet | None" = None
    """The ``pp`` blocks and their covariance with the CMB spectra marginalized."""
    fiducial: Fiducial | None = None
    """The spectra of the reference model, at which the analytic covariance terms were computed."""
    simulated: bool
    """Whether the bandpowers are simulated or forecast, and not measured on the real sky."""
    priors: tuple[Prior, ...] = ()
    """What is known of its calibrations and templates, and what else its publishers recommend."""
    null_tests: NullTests | None = None
    """Those of a build. Selecting or cutting blocks leaves them as they were."""
    series: Series | None = None
    """What each reconstruction of a build measures, if it had more than its blocks."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """Settings, seeds and versions, as plain JSON values."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", names.labelled(self.blocks))
        for name, block in self.blocks.items():
            block.check(name)
        require_at_most("the number of bandpowers", self.size, MAX_BANDPOWERS)
        if self.tau_nl is not None:
            self.tau_nl.check("tau_nl")
        for label, term in self.terms.items():
            for pair, matrix in term.items():
                name = f"covariance term {label} of {' and '.join(pair)}"
                is_repeated = pair[0] != pair[1] and pair[::-1] in term
                if is_repeated or not self.blocks.keys() >= set(pair):
                    raise InputError(f"{name} names an absent block, or a pair twice")
                require_array(name, matrix, tuple(len(self.blocks[block]) for block in pair))

    @property
    def parts(self) -> dict[str, Bandpowers | TauNLSpectrum]:
        """Every block by name, ``tau_nl`` included."""
        return {**self.blocks, **({} if self.tau_nl is None else {"tau_nl": self.tau_nl})}

    @property
    def experiments(self) -> list[str]:
        """The experiments of the Gaussian blocks. One that has no name is an empty string."""
        return list(dict.fromkeys(block.experiment for block in self.blocks.values()))

    @property
    def cmb_names(self) -> list[str]:
        """The names of the blocks of CMB spectra."""
        return [name for name in self.blocks if not is_lensing(name)]

    @property
    def lensing_names(self) -> list[str]:
        """The names of the blocks of lensing spectra."""
        return [name for name in self.blocks if is_lensing(name)]

    @property
    def delensed_names(self) -> list[str]:
        """The names of the blocks that are predicted from delensed spectra."""
        return [name for name, block in self.blocks.items() if block.delensing]

    @property
    def size(self) -> int:
        """The number of Gaussian bandpowers."""
        return sum(len(block) for block in self.blocks.values())

    @property
    def slices(self) -> dict[str, slice]:
        """Where each Gaussian block lies in `values` and `covariance`."""
        return block_slices(self.blocks)

    @property
    def lensing_rows(self) -> slice:
        """Where all the lensing blocks lie: after those of the CMB."""
        return slice(sum(len(self.blocks[name]) for name in self.cmb_names), self.size)

    @property
    def values(self) -> Array:
        """The Gaussian bandpowers as one vector, of shape (size,)."""
        return np.concatenate([block.values for block in self.blocks.values()])

    def predict(self, spectra: Spectra, unlensed: Spectra | None = None) -> Array:
        """Return the bandpowers that a model gives, with every template at zero.

        Parameters
        ----------
        spectra
            Lensed raw C_l by name, from l = 0 to the end of the windows and corrections: in uK^2
            for the CMB, and of the potential phi for ``pp``.
        unlensed
            The unlensed CMB spectra and ``pp`` in the same form. Only `delensed_names` need them.

        Returns
        -------
        Array
            Shape (size,), in the order and units of `values`.
        """
        return np.concatenate([b.predict(n, spectra, unlensed) for n, b in self.blocks.items()])

    def with_values(self, values: Array) -> Self:
        """Return the data set with other bandpowers, such as those of a simulation.

        `lensing_alone`, `null_tests` and `series` are dropped, since they go with the old ones.

        Parameters
        ----------
        values
            Shape (size,), in the order and units of `values`.
        """
        require_array("the bandpowers", values, (self.size,))
        blocks = {n: replace(self.blocks[n], values=values[s]) for n, s in self.slices.items()}
        return replace(self, blocks=blocks, lensing_alone=None, null_tests=None, series=None)

    def with_priors(self, priors: Iterable[Prior]) -> Self:
        """Return the data set with these priors, in the place of any on the same parameters."""
        new = tuple(dict.fromkeys(priors))
        taken = {name for prior in new for name in prior.parameters}
        kept = (prior for prior in self.priors if taken.isdisjoint(prior.parameters))
        return replace(self, priors=(*kept, *new))

    def with_terms(self, labels: Collection[str]) -> Self:
        """Return the data set with only some terms of its covariance.

        Parameters
        ----------
        labels
            The keys of `terms` to keep, such as ``["gaussian", "E8"]``.
        """
        for label in labels:
            require_choice("covariance term", label, self.terms)
        return replace(self, terms={n: term for n, term in self.terms.items() if n in labels})

    @property
    def has_separate_cross_terms(self) -> bool:
        """Whether E8 and D4 can be chosen apart: not if one measured matrix holds both."""
        pairs = (pair for term in self.terms.values() for pair in term)
        is_analytic = any(label in self.terms for label in CROSS_TERMS)
        return is_analytic or not any(map(names.joins_cmb_and_lensing, pairs))

    def of_experiment(self, experiment: str) -> Self:
        """Return one experiment's data set with its blocks named ``EXPERIMENT.SPECTRUM``."""
        return self._renamed(
            {n: block_name(experiment, b.spectrum) for n, b in self.blocks.items()}
        )

    def with_plain_names(self) -> Self:
        """Name each block by its spectrum alone, if all are of one experiment."""
        if len(self.experiments) > 1:
            return self
        return self._renamed({name: block.spectrum for name, block in self.blocks.items()})

    def _renamed(self, new: Mapping[str, str]) -> Self:
        alone = self.lensing_alone
        return replace(
            self,
            blocks={new[name]: block for name, block in self.blocks.items()},
            terms={
                label: {(new[a], new[b]): matrix for (a, b), matrix in term.items()}
                for label, term in self.terms.items()
            },
            lensing_alone=alone._renamed(new) if alone else None,
        )

    def take(self, indices: Mapping[str, Indices]) -> Self:
        """Return chosen bandpowers, with the matching rows and columns of every term.

        Parameters
        ----------
        indices
            For each block to keep, ``tau_nl`` included, the positions of its bandpowers in the
            order wanted. A block that is not named is dropped.
        """
        terms = {
            label: {
                (a, b): matrix[np.ix_(indices[a], indices[b])]
                for (a, b), matrix in term.items()
                if a in indices and b in indices
            }
            for label, term in self.terms.items()
        }
        tau_nl, alone = self.tau_nl, self.lensing_alone
        lensing = {name: indices[name] for name in self.lensing_names if name in indices}
        return replace(
            self,
            blocks={n: block.take(indices[n]) for n, block in self.blocks.items() if n in indices},
            terms={label: term for label, term in terms.items() if term},
            tau_nl=tau_nl.take(indices["tau_nl"]) if tau_nl and "tau_nl" in indices else None,
            lensing_alone=alone.take(lensing) if alone and lensing else None,
        )

    def select(self, use: Iterable[str]) -> Self:
        """Return the data set with only some of its blocks.

        Parameters
        ----------
        use
            The blocks to keep, in any order, such as ``["tt", "act.pp"]``. A spectrum stands for
            that of every experiment, and an experiment for all its blocks.

        Raises
        ------
        InputError
            If ``use`` is empty, or names a block that the data set lacks.
        """
        parts, use = self.parts, list(use)
        if not use:
            raise InputError(f"use is empty; choose from {', '.join(parts)}")
        meanings = self._meanings(experiments=True)
        for name in use:
            require_choice("use", name, meanings)
        return self.take({n: np.arange(len(parts[n])) for name in use for n in meanings[name]})

    def by_block(self, option: str, values: Mapping[str, _Value]) -> dict[str, _Value]:
        """Give each block its value of an ``option``: that of its name, or else of its spectrum."""
        meanings = self._meanings(experiments=False)
        for key in values:
            require_choice(option, key, meanings)
        return {name: values[key] for key in meanings if key in values for name in meanings[key]}

    def _meanings(self, *, experiments: bool) -> dict[str, list[str]]:
        others = {name: [name] for name in self.parts if name not in self.blocks}
        return names.meanings(self.blocks, experiments=experiments) | others

    def cut(self, ell_range: Mapping[str, Sequence[float]]) -> Self:
        """Return the bins that lie wholly inside a range of multipoles.

        A bin's nominal range decides, however far its window reaches.

        Parameters
        ----------
        ell_range
            The lowest and highest multipole by block, both included, as in ``{"tt": (30, 2000)}``.
            A spectrum stands for that of every experiment that has no range of its own, such as
            ``planck.tt``. A block that is not named is kept whole.

        Raises
        ------
        InputError
            If a block is unknown, or its range holds no whole bin.
        """
        parts = self.parts
        indices = {name: np.arange(len(part)) for name, part in parts.items()}
        for name, (lowest, highest) in self.by_block("ell_range", ell_range).items():
            bins = parts[name].bins
            indices[name] = np.flatnonzero((bins.ell_min >= lowest) & (bins.ell_max <= highest))
            if not len(indices[name]):
                raise InputError(
                    f"ell_range: [{lowest}, {highest}] holds no whole bin of {name}, whose "
                    f"{len(bins)} bins cover {bins.ell_min.min()} to {bins.lmax}"
                )
        return self.take(indices)

    def marginalized(self) -> Self:
        """Return the data set with `lensing_alone` in the place of its Gaussian blocks.

        Raises
        ------
        InputError
            If it holds no CMB-marginalized lensing block.
        """
        alone = self.lensing_alone
        if alone is None:
            raise InputError(
                "cmb_marginalized: this data set has no CMB-marginalized lensing block; "
                "set cmb_marginalized: false to take the CMB spectra from the theory"
            )
        return replace(
            self,
            blocks=alone.blocks,
            terms=alone.terms,
            sample_sizes=alone.sample_sizes,
            lensing_alone=None,
        )

    def with_cross_terms(self, cross_covariance: Collection[str]) -> Self:
        """Return the data set with only the chosen terms between CMB and lensing bandpowers.

        Parameters
        ----------
        cross_covariance
            Any of ``E8`` (the cosmic variance of the lenses) and ``D4`` (the trispectrum term),
            which are named after their equations in Schmittfull et al. A term such as
            ``E8_response`` goes with the one that its name starts with. With neither, no term joins
            CMB and lensing, and only published ones join two experiments.

        Raises
        ------
        InputError
            If only one is chosen, but a measured matrix holds both.
        """
        for name in cross_covariance:
            require_choice("cross_covariance", name, CROSS_TERMS)
        dropped = set(CROSS_TERMS) - set(cross_covariance)
        terms = {n: term for n, term in self.terms.items() if n.partition("_")[0] not in dropped}
        if not cross_covariance:
            terms = {
                label: {pair: matrix for pair, matrix in term.items() if _is_own(label, pair)}
                for label, term in terms.items()
            }
        elif dropped and not self.has_separate_cross_terms:
            raise InputError(
                "cross_covariance: this data set holds E8 and D4 only as part of one measured "
                "cross-covariance; choose [E8, D4] or []"
            )
        return replace(self, terms={label: term for label, term in terms.items() if term})

    def covariance(self, terms: Iterable[str] | None = None, *, hartlap: bool = True) -> Array:
        """Return the covariance of the Gaussian bandpowers.

        Parameters
        ----------
        terms
            The keys of `terms` to sum. By default, all.
        hartlap
            Whether to divide each sample covariance by (N - p - 2) / (N - 1), which unbiases its
            inverse. N is its number of simulations, and p the number of bandpowers that it now
            couples, after any cuts.

        Returns
        -------
        Array
            Shape (size, size), in the order of `values`.
        """
        slices = self.slices
        total = np.zeros((self.size, self.size))
        for label in self.terms if terms is None else terms:
            require_choice("covariance term", label, self.terms)
            for (a, b), matrix in self.terms[label].items():
                if hartlap and label in self.sample_sizes:
                    size = self._sample_dimension(label, a)
                    matrix = matrix / hartlap_factor(self.sample_sizes[label], size)
                total[slices[a], slices[b]] += matrix
                if a != b:
                    total[slices[b], slices[a]] += matrix.T
        return total

    def block_precisions(self) -> dict[str, Array]:
        """Return the inverse of each Gaussian block's own part of `covariance`, by name."""
        total = self.covariance()
        return {
            name: precision_matrix(total[rows, rows], f"the covariance of {name}")
            for name, rows in self.slices.items()
        }

    def _sample_dimension(self, label: str, block: str) -> int:
        """Count the bandpowers that a sample covariance inverts together with ``block``."""
        partners = {name for pair in self.terms[label] if block in pair for name in pair}
        return sum(len(self.blocks[name]) for name in partners)

    def save(self, path: Path | str) -> None:
        """Write the data set to one NumPy archive with no pickle, which `cmblenslike.load` opens.

        Parameters
        ----------
        path
            The file's whole name, usually ending in ``.npz``. Missing folders are made, and a file
            that is there is replaced only once the new one is complete.
        """
        write_archive(Path(path), *self.to_archive(), **FILE_FORMAT)

    def to_archive(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Return the arrays and the header of its file. docs/datasets.md gives their layout."""
        arrays: dict[str, NDArray[Any]] = {}
        header: dict[str, Any] = {
            "blocks": list(self.blocks),
            "terms": {label: list(term) for label, term in self.terms.items()},
            "sample_sizes": dict(self.sample_sizes),
            "simulated": self.simulated,
            "priors": [asdict(prior) for prior in self.priors],
            "dipoles": {name: dipole.to_header() for name, dipole in self.dipoles.items()},
            "provenance": dict(self.provenance),
            "labels": {
                name: {"experiment": block.experiment, "calibration": block.calibration}
                for name, block in self.blocks.items()
            },
        }
        for name, block in self.blocks.items():
            arrays |= prefixed(name, block.to_arrays())
        for label, term in self.terms.items():
            arrays |= {f"covariance/{label}/{a}/{b}": matrix for (a, b), matrix in term.items()}
        if self.fiducial is not None:
            header["fiducial"] = self.fiducial.origin
            arrays |= prefixed("fiducial", fiducial_arrays(self.fiducial))
        for name, kind in _nested().items():
            if isinstance(part := getattr(self, name), kind):
                own, header[name] = part.to_archive()
                arrays |= prefixed(name, own)
        return arrays, header

    @classmethod
    def from_archive(cls, arrays: Mapping[str, NDArray[Any]], header: Mapping[str, Any]) -> Self:
        """Undo `to_archive`."""
        fiducial = None
        if "fiducial" in header:
            fiducial = fiducial_from_arrays(unprefixed("fiducial", arrays), header["fiducial"])
        nested = {
            name: kind.from_archive(unprefixed(name, arrays), header[name])
            for name, kind in _nested().items()
            if name in header
        }
        labels = header.get("labels", {})  # Format 1 has neither these nor priors.
        return cls(
            blocks={
                name: Bandpowers.from_arrays(unprefixed(name, arrays), **labels.get(name, {}))
                for name in header["blocks"]
            },
            priors=tuple(map(Prior.from_header, header.get("priors", []))),
            terms={
                label: {(a, b): arrays[f"covariance/{label}/{a}/{b}"] for a, b in pairs}
                for label, pairs in header["terms"].items()
            },
            sample_sizes=header["sample_sizes"],
            dipoles={
                name: ModulationDipole.from_header(own)
                for name, own in header.get("dipoles", {}).items()
            },
            fiducial=fiducial,
            simulated=header["simulated"],
            provenance=header["provenance"],
            **nested,
        )


def _nested() -> dict[str, Any]:
    """Return the class of each attribute that writes its own arrays and header."""
    return {
        "tau_nl": TauNLSpectrum,
        "lensing_alone": DataSet,
        "null_tests": NullTests,
        "series": Series,
    }


def _is_own(label: str, pair: tuple[str, str]) -> bool:
    """Tell whether a part of a term stays when CMB, lensing and experiments are independent."""
    if names.joins_cmb_and_lensing(pair):
        return False
    return label.startswith(PUBLISHED) or not names.joins_experiments(pair)
