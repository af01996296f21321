"""Which names a data set's blocks may have, their order, and what a user's name for them means."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.dataset.bandpowers import SPECTRA, Bandpowers
from cmblenslike.theory.block_names import block_name, experiment_of, is_lensing, spectrum_of

_RESERVED = (*SPECTRA, "kk", "tau_nl", "cmb", "lensing")


def checked_experiment(name: str) -> str:
    """Return the name of an experiment, unless it could not be part of a parameter's name."""
    if not re.fullmatch("[a-z][a-z0-9_]*", name) or name in _RESERVED:
        raise InputError(
            f"{name!r} cannot name an experiment: start with a letter, use only letters, digits "
            f"and _, and avoid {', '.join(_RESERVED)}"
        )
    return name


def labelled(blocks: Mapping[str, Bandpowers]) -> dict[str, Bandpowers]:
    """Tell each block its spectrum and experiment, and put the blocks in a data set's order."""
    result = {}
    for name, block in blocks.items():
        require_choice("block", spectrum_of(name), SPECTRA)
        if experiment := experiment_of(name) or block.experiment:
            checked_experiment(experiment)
        result[name] = replace(block, spectrum=spectrum_of(name), experiment=experiment)
    experiments = list(dict.fromkeys(block.experiment for block in result.values()))
    if len(experiments) > 1 and not all(map(experiment_of, blocks)):
        raise InputError(f"each of {', '.join(blocks)} must be named EXPERIMENT.SPECTRUM")

    def place(name: str) -> tuple[bool, int, int]:
        block = result[name]
        return is_lensing(name), experiments.index(block.experiment), SPECTRA.index(block.spectrum)

    return {name: result[name] for name in sorted(result, key=place)}


def meanings(blocks: Mapping[str, Bandpowers], *, experiments: bool) -> dict[str, list[str]]:
    """Return the blocks that each name stands for, with the most general names first.

    A spectrum stands for that of every experiment. If ``experiments``, so does an experiment for
    all its blocks.
    """
    found: dict[str, list[str]] = {}
    for name, block in blocks.items():
        found.setdefault(block.spectrum, []).append(name)
    for name, block in blocks.items():
        if experiments and block.experiment:
            found.setdefault(block.experiment, []).append(name)
    return found | {block_name(b.experiment, b.spectrum): [name] for name, b in blocks.items()}


def joins_cmb_and_lensing(pair: Collection[str]) -> bool:
    """Tell whether one of two blocks is of the CMB and the other of lensing."""
    return sum(map(is_lensing, pair)) == 1


def joins_experiments(pair: Collection[str]) -> bool:
    """Tell whether two blocks are of different experiments."""
    return len(set(map(experiment_of, pair))) > 1
