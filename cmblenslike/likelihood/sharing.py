"""Which likelihoods of a run may share a calibration or a template's amplitude."""

from collections.abc import Collection, Mapping
from itertools import permutations

import numpy as np

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import short_digest
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.parameters import DEFAULTS


class Nuisances:
    """The calibrations and template amplitudes of one likelihood, by their names in the run."""

    def __init__(self, dataset: DataSet, parameters: Collection[str], renamed: object) -> None:
        """Describe the ``parameters`` of a whole data set, under the option ``parameter_names``."""
        renamed = {} if renamed is None else renamed
        if not isinstance(renamed, Mapping):
            raise InputError("parameter_names: give pairs of names, as in {A_cal: A_act}")
        for name, new in renamed.items():
            require_choice("parameter_names", name, parameters)
            is_taken = new in DEFAULTS and new not in ("A_cal", "P_cal")
            if not str(new).isidentifier() or is_taken or not isinstance(new, str):
                raise InputError(f"parameter_names: {new!r} cannot be the name of {name}")
        self.own_names: dict[str, str] = {renamed.get(name, name): name for name in parameters}
        """The data set's name for each."""
        if len(self.own_names) < len(parameters):
            raise InputError("parameter_names gives two parameters one name: tie them under params")
        self.owners = {new: _owners(dataset, name) for new, name in self.own_names.items()}
        """The experiments that each describes."""
        self.stated = set(renamed.values())
        """Those that the run itself has named, and so may share."""


def _owners(dataset: DataSet, parameter: str) -> frozenset[str]:
    """Name the experiments on which a parameter acts. One with no name is known by its numbers."""
    if parameter == "A_planck":  # Other experiments' lensing follows it too.
        return frozenset(["planck"])
    if dataset.experiments == [""]:
        numbers = np.concatenate([dataset.values, np.diag(dataset.covariance(hartlap=False))])
        return frozenset([short_digest(" ".join(f"{number:.5e}" for number in numbers))])
    return frozenset(
        block.experiment
        for block in dataset.blocks.values()
        if parameter in DEFAULTS or parameter in block.parameters
    )


def require_shared_on_purpose(
    taken: Mapping[str, Collection[str]], ours: Mapping[str, Nuisances]
) -> None:
    """Refuse a parameter that reaches two likelihoods only because both know its name.

    It may be shared if it describes the same experiment in both, or if the run names it in the
    ``parameter_names`` of each of ours. Another author's likelihood shares a publisher's name such
    as ``A_planck`` on purpose, but not ``A_cal`` or ``P_cal``, which name no experiment.

    Parameters
    ----------
    taken
        The parameters that each likelihood of the run takes.
    ours
        The nuisances of those likelihoods that are ours.
    """
    for first, second in permutations(taken, 2):
        if first not in ours:
            continue
        one, other = ours[first], ours.get(second)
        for name in (n for n in one.own_names if n in taken[first] and n in taken[second]):
            is_one_thing = (
                one.owners[name] == other.owners.get(name) if other else name not in DEFAULTS
            )
            if not is_one_thing and name not in one.stated:
                own = one.own_names[name]
                raise InputError(
                    f"{name} would act on both {first} and {second}, which hold different data. "
                    f"Give the one that it is meant for a name of its own, as in `parameter_names: "
                    f"{{{own}: {own}_2}}`, and use that under params. To share it, write "
                    f"`parameter_names: {{{own}: {name}}}` in each of our likelihoods"
                )
