"""The parameters that belong to an experiment: its calibrations and its templates' amplitudes."""

from collections.abc import Mapping
from dataclasses import replace

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import OFFSET, Bandpowers
from cmblenslike.dataset.priors import absolute_calibration, counted_once
from cmblenslike.theory.spectra import CMB_SPECTRA


def calibrated(dataset: DataSet, overall: str, polarization: str | None = None) -> DataSet:
    """Return a data set whose CMB spectra are divided by these calibrations.

    That is C_l^XY / (overall^2 polarization^p), where p counts the polarized fields among X and Y.
    The lensing bandpowers' linear corrections see the same calibrated spectra.

    Parameters
    ----------
    dataset
        The blocks of one experiment. Any calibration that they have already stays.
    overall
        The name of the parameter that calibrates all maps, such as ``A_act``.
    polarization
        The name of a further one for the polarization maps, such as ``P_act``.
    """

    def of_block(block: Bandpowers) -> Bandpowers:
        calibration = dict(block.calibration)
        # A lensing block may yet be given corrections, which then see the same spectra.
        seen = CMB_SPECTRA if block.spectrum == "pp" else (block.spectrum, *block.corrections)
        for spectrum in (name for name in seen if name != "pp"):
            powers = {overall: -2.0}
            if polarization and (polarized_fields := 2 - spectrum.count("t")):
                powers[polarization] = -polarized_fields
            calibration[spectrum] = {**calibration.get(spectrum, {}), **powers}
            if spectrum == block.spectrum and OFFSET in calibration:
                for label in (OFFSET, *block.templates):
                    calibration[label] = {**calibration.get(label, {}), **powers}
        return replace(block, calibration=calibration)

    return replace(dataset, blocks={name: of_block(b) for name, b in dataset.blocks.items()})


def with_absolute_priors(dataset: DataSet) -> DataSet:
    """Mark each Gaussian prior on a calibration of TT as one that rests on Planck's."""
    names = {name for block in dataset.blocks.values() for name in block.calibration.get("tt", {})}
    marked = (
        replace(prior, absolute=True) if names & {*prior.parameters} and not prior.limits else prior
        for prior in dataset.priors
    )
    return replace(dataset, priors=tuple(marked))


def absolute_calibration_of(dataset: DataSet) -> str | None:
    """Name the calibration that `with_one_calibration` leaves the absolute prior to."""
    on_cmb = [name for label in dataset.cmb_names for name in dataset.blocks[label].parameters]
    return absolute_calibration(dataset.priors, on_cmb)


def with_one_calibration(dataset: DataSet) -> DataSet:
    """Return a data set in which the error of the absolute calibration counts once.

    Ground experiments are calibrated on Planck, so each one's prior holds Planck's error again.
    One calibration keeps its prior, and the bandpowers are left to fix the others against it.
    The lensing maps are calibrated in the same way. Their linear corrections therefore see the
    CMB spectra divided by the square of that one calibration: if they saw the model's own, the
    lensing would pass for a measurement of the absolute calibration.
    """
    if (absolute := absolute_calibration_of(dataset)) is None:
        return dataset
    resting = {name for prior in dataset.priors if prior.absolute for name in prior.parameters}
    blocks = dict(dataset.blocks)
    for name in dataset.lensing_names:
        block = blocks[name]
        if resting.issuperset(set(block.parameters) - set(block.templates)):
            following = {spectrum: {absolute: -2.0} for spectrum in CMB_SPECTRA}
            blocks[name] = replace(block, calibration={**block.calibration, **following})
    return replace(dataset, blocks=blocks, priors=tuple(counted_once(dataset.priors, absolute)))


def with_parameter_names(dataset: DataSet, new_names: Mapping[str, str]) -> DataSet:
    """Return a data set whose calibrations and templates have other names, in its priors too."""

    def renamed(name: str) -> str:
        return new_names.get(name, name)

    def of_block(block: Bandpowers) -> Bandpowers:
        return replace(
            block,
            templates={renamed(name): values for name, values in block.templates.items()},
            calibration={
                renamed(label): {renamed(name): power for name, power in powers.items()}
                for label, powers in block.calibration.items()
            },
        )

    alone = dataset.lensing_alone
    return replace(
        dataset,
        blocks={name: of_block(block) for name, block in dataset.blocks.items()},
        priors=tuple(
            replace(prior, parameters=tuple(map(renamed, prior.parameters)))
            for prior in dataset.priors
        ),
        lensing_alone=with_parameter_names(alone, new_names) if alone else None,
    )


def require_own_parameters(dataset: DataSet) -> None:
    """Refuse a calibration or template whose name would make it act on two experiments."""
    owners: dict[str, str] = {}
    for block in dataset.blocks.values():
        for name in block.parameters:
            if (owner := owners.setdefault(name, block.experiment)) != block.experiment:
                raise InputError(
                    f"{name} is a parameter of both {owner} and {block.experiment}: give each a "
                    "name of its own. A run can still tie the two under params"
                )
