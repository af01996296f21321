"""The usual calibration of an experiment: one factor for its maps, and one for polarization."""

from dataclasses import replace

from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers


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
        for spectrum in (name for name in (block.spectrum, *block.corrections) if name != "pp"):
            powers = {overall: -2.0}
            if polarization and (polarized_fields := 2 - spectrum.count("t")):
                powers[polarization] = -polarized_fields
            calibration[spectrum] = {**calibration.get(spectrum, {}), **powers}
        return replace(block, calibration=calibration)

    return replace(dataset, blocks={name: of_block(b) for name, b in dataset.blocks.items()})
