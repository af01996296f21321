"""A choice of releases: its blocks, parameters and citations, and its data set."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Self

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.dataset import DataSet
from cmblenslike.join import join_parts
from cmblenslike.join_parts import Part
from cmblenslike.published import (
    act_dr6,
    joint_lensing,
    planck_2018,
    planck_pr4,
    spt3g_2018,
    spt3g_d1,
    spt3g_muse,
)
from cmblenslike.published.installation import installed_data
from cmblenslike.published.overlaps import overlaps_of
from cmblenslike.published.release import Publication, Release
from cmblenslike.theory.block_names import block_name, experiment_of, spectrum_of

RELEASES = (
    planck_2018.CMB,
    act_dr6.CMB,
    spt3g_2018.CMB,
    spt3g_d1.CMB,
    planck_2018.LENSING,
    planck_pr4.LENSING,
    act_dr6.LENSING,
    spt3g_2018.LENSING,
    spt3g_muse.LENSING,
)
"""Every release, in the order that their blocks take in a data set."""


@dataclass(frozen=True)
class Choice:
    """Releases that are used together."""

    releases: tuple[Release, ...]

    @classmethod
    def named(cls, *, cmb: object = None, lensing: object = None) -> Self:
        """Return the releases of these names. Each option is a name, a list of names, or None.

        Raises
        ------
        InputError
            If there is none, a name is unknown, or two releases hold the same sky.
        """
        chosen = [*_named("cmb", cmb), *_named("lensing", lensing)]
        if not chosen:
            raise InputError(
                f"choose releases: cmb has {', '.join(_of_kind('cmb'))}, and lensing has "
                f"{', '.join(_of_kind('lensing'))}"
            )
        for first, second in combinations(chosen, 2):
            if first.footprint == second.footprint:
                raise InputError(
                    f"{first.kind}: {first.name} and {second.name} are one experiment's view of "
                    "the same sky, which would be counted twice. Choose one"
                )
        return cls(tuple(sorted(chosen, key=RELEASES.index)))

    @property
    def joint(self) -> list[Release]:
        """The lensing releases that take their covariance from the joint release."""
        members = [
            release
            for release in self.releases
            if release.kind == "lensing" and release.name in joint_lensing.MEMBERS
        ]
        return members if len(members) > 1 else []

    @property
    def publications(self) -> list[Publication]:
        """All that has to be installed and cited."""
        return [*self.releases, *([joint_lensing.COVARIANCE] if self.joint else [])]

    def blocks(self, use: Iterable[str] | None) -> list[str]:
        """Return the full names of the blocks that the option ``use`` leaves.

        Beside the names that any data set takes, a release's name stands for its own blocks.
        """
        every = [block for release in self.releases for block in release.blocks]
        if use is None:
            return every
        meanings: dict[str, list[str]] = {}
        for release in self.releases:
            for block in release.blocks:
                for name in (spectrum_of(block), release.experiment, release.name, block):
                    meanings.setdefault(name, []).append(block)
        wanted = [self.with_experiment(name) for name in use]
        if not wanted:
            raise InputError(f"use is empty; choose from {', '.join(meanings)}")
        for name in wanted:
            require_choice("use", name, meanings)
        return [block for block in every if any(block in meanings[name] for name in wanted)]

    def with_experiment(self, name: str) -> str:
        """Turn a block's name such as ``act_dr6.tt`` into ``act.tt``, and leave any other."""
        experiments = {release.name: release.experiment for release in self.releases}
        prefix = experiment_of(name)
        return block_name(experiments.get(prefix, prefix), spectrum_of(name))

    def holding(self, blocks: Collection[str]) -> Self:
        """Return only the releases that have one of ``blocks``."""
        kept = (release for release in self.releases if set(release.blocks) & set(blocks))
        return replace(self, releases=tuple(kept))

    def calibrations(self, blocks: Collection[str]) -> list[str]:
        """Return the publishers' calibrations that act on ``blocks``, with no file read."""
        return [
            name
            for release in self.releases
            for name, spectra in release.parameters.items()
            if any(block_name(release.experiment, spectrum) in blocks for spectrum in spectra)
        ]

    def parts(self, packages_path: Path | str | None) -> list[Part]:
        """Read the releases, as the parts of a join."""
        data = installed_data(self.publications, packages_path)
        read = {each: each.read(data).with_priors(each.priors) for each in self.releases}
        parts = [
            _part(dataset.of_experiment(release.experiment), [release])
            for release, dataset in read.items()
            if release not in self.joint
        ]
        if self.joint:
            members = {release.experiment: read[release] for release in self.joint}
            parts.append(_part(joint_lensing.joined(data, members), self.joint))
        return parts

    def dataset(self, packages_path: Path | str | None, *, cross_terms: bool) -> DataSet:
        """Join the releases. `published_dataset` describes the arguments."""
        names = {
            kind: [release.name for release in self.releases if release.kind == kind]
            for kind in ("cmb", "lensing")
        }
        return join_parts(
            self.parts(packages_path),
            overlaps=overlaps_of([release.footprint for release in self.releases]),
            cross_terms=cross_terms,
            record={"published": names, "cross_terms": cross_terms},
        )


def _of_kind(kind: str) -> Mapping[str, Release]:
    return {release.name: release for release in RELEASES if release.kind == kind}


def _named(kind: str, names: object) -> list[Release]:
    if not isinstance(names, list | tuple):
        names = [] if names is None else str(names).replace(",", " ").split()
    releases, wanted = _of_kind(kind), [str(name).lower() for name in names]
    for name in wanted:
        require_choice(kind, name, releases)
    return [releases[name] for name in dict.fromkeys(wanted)]


def _part(dataset: DataSet, releases: Sequence[Release]) -> Part:
    return Part(
        label=f"{releases[0].kind} {', '.join(release.name for release in releases)}",
        dataset=dataset,
        skies={release.footprint: release.sky for release in releases},
        reconstructions={release.experiment: release.reconstruction for release in releases},
    )
