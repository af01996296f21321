"""The points of a bandpower figure: each experiment's values, errors and residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array, Spectra, raw_per_scaled

BIN_WIDTH = 30
"""It resolves the acoustic peaks, and is the width in Planck's own figures."""
_TITLES = {"planck": "Planck", "act": "ACT", "spt3g": "SPT-3G", "so": "SO"}


@dataclass(frozen=True, eq=False)
class Model:
    """Spectra to draw under the bandpowers."""

    label: str
    """Its name in the legend."""
    spectra: Spectra
    """Lensed raw C_l by name, from l = 0 to the end of the data's windows, in uK^2 for the CMB."""
    unlensed: Spectra | None = None
    """The unlensed ones and ``pp``, if any of the data are delensed."""

    def reaches(self, dataset: DataSet) -> bool:
        """Tell whether the spectra go as far as the data set's windows and corrections."""
        blocks, unlensed = dataset.blocks, min(map(len, (self.unlensed or {}).values()), default=0)
        if any(block.delensing.lmax >= unlensed for block in blocks.values() if block.delensing):
            return False
        return all(
            len(block.seen(self.spectra, self.unlensed).get(spectrum, ())) >= rows.shape[1]
            for name, block in blocks.items()
            for spectrum, rows in block.linear_parts(name)
        )


@dataclass(frozen=True, eq=False)
class Points:
    """One block as it is drawn, in the units of its bandpowers."""

    bins: Bins
    ell: Array
    """The mean multipole of each point's window."""
    values: Array
    errors: Array
    residuals: Array | None
    """The values less the model's bandpowers, if there is a model."""
    curve: Array | None
    """The model's raw spectrum as the block sees it: lensed or delensed."""


@dataclass(frozen=True)
class Experiment:
    """The points that share a colour and an entry in the legend."""

    label: str
    points: dict[str, Points]
    """By spectrum."""


def fiducial_model(datasets: Sequence[DataSet]) -> Model | None:
    """Return the first fiducial spectra that serve all the data sets, if any do."""
    fiducials = (each.fiducial for each in datasets if each.fiducial)
    models = (Model("Fiducial model", each.lensed, each.unlensed) for each in fiducials)
    return next((model for model in models if all(map(model.reaches, datasets))), None)


def experiments_of(
    datasets: Sequence[DataSet], model: Model | None, labels: Sequence[str], bin_width: int
) -> list[Experiment]:
    """Return the points of every experiment, for the arguments of `plot_dataset`."""
    if bin_width < 1:
        raise InputError(f"bin_width is {bin_width}; give 1 or more")
    if model and not all(map(model.reaches, datasets)):
        raise InputError(f"the spectra of {model.label} end before the data's windows do")
    titles = iter(labels)
    found = []
    for dataset in datasets:
        covariance, slices = dataset.covariance(), dataset.slices
        for experiment in dataset.experiments:
            points = {
                block.spectrum: _points(block, covariance[slices[n], slices[n]], model, bin_width)
                for n, block in dataset.blocks.items()
                if block.experiment == experiment
            }
            title = next(titles)
            cmb = [n for n in dataset.cmb_names if dataset.blocks[n].experiment == experiment]
            if (
                any(dataset.blocks[name].delensing for name in cmb)
                and "delens" not in title.lower()
            ):
                title += ", delensed"
            if dataset.simulated and "simulated" not in title.lower():
                title += " (simulated)"
            found.append(Experiment(title, points))
    return found


def default_labels(datasets: Sequence[DataSet], names: Sequence[str]) -> list[str]:
    """Name each experiment. One that has no name of its own takes its data set's from ``names``."""
    return [
        _TITLES.get(experiment, experiment) or name or "Data"
        for name, dataset in zip(names, datasets, strict=True)
        for experiment in dataset.experiments
    ]


def _points(block: Bandpowers, covariance: Array, model: Model | None, bin_width: int) -> Points:
    groups = _groups(block.bins, 1 if block.spectrum == "pp" else bin_width)
    weights = np.zeros((len(groups), len(block)))
    for row, group in zip(weights, groups, strict=True):
        row[group] = 1 / np.diag(covariance)[group]
    weights /= weights.sum(axis=1, keepdims=True)
    residuals = curve = None
    if model:
        predicted = block.predict(block.spectrum, model.spectra, model.unlensed)
        residuals = weights @ (block.values - predicted)
        curve = block.seen(model.spectra, model.unlensed)[block.spectrum]
    return Points(
        bins=Bins(
            np.array([block.bins.ell_min[group].min() for group in groups]),
            np.array([block.bins.ell_max[group].max() for group in groups]),
        ),
        ell=weights @ _mean_multipoles(block),
        values=weights @ block.values,
        errors=np.sqrt(np.sum(weights @ covariance * weights, axis=1)),
        residuals=residuals,
        curve=curve,
    )


def _groups(bins: Bins, width: int) -> list[list[int]]:
    """Gather neighbouring bins, until each group spans ``width`` multipoles or an octave."""
    groups: list[list[int]] = []
    end = 0
    for index in np.argsort(bins.ell_min).tolist():
        start = int(bins.ell_min[index])
        if start >= end:
            groups.append([])
            end = start + min(width, start)
        groups[-1].append(index)
    return groups


def _mean_multipoles(block: Bandpowers) -> Array:
    """Return the mean l of each window on D_l. A wide lensing bin's lies well below its centre."""
    ell = np.arange(block.windows.shape[1])
    on_scaled = block.windows * raw_per_scaled(block.spectrum, ell[-1])
    mean = on_scaled @ ell / on_scaled.sum(axis=1)
    return np.asarray(np.clip(mean, block.bins.ell_min, block.bins.ell_max))
