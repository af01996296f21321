"""The cobaya likelihood of the published CMB and lensing bandpowers of several experiments."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from cobaya.log import get_logger

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.priors import absolute_calibration, counted_once
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood, common_options, logged_errors
from cmblenslike.likelihood.command_line import blocks_on_command_line
from cmblenslike.likelihood.default_params import default_params
from cmblenslike.likelihood.joint import LikelihoodOptions
from cmblenslike.published import installation
from cmblenslike.published.choice import RELEASES, Choice
from cmblenslike.published.release import Publication
from cmblenslike.theory.block_names import is_lensing


class ReleasesLikelihood(CobayaLikelihood):
    """What `Published` and `Planck` share. They differ in how the run chooses the releases."""

    use: Any
    ell_range: Any
    _everything: ClassVar[Choice]
    """Every release that the class can use."""

    @classmethod
    @abstractmethod
    def choice(cls, options: Mapping[str, Any]) -> Choice:
        """Return the releases that a run's options choose."""

    @classmethod
    def counted_blocks(cls, options: Mapping[str, Any]) -> list[str]:
        """Return the full names of the blocks whose probability a run's options ask for."""
        common = common_options(options)
        blocks = cls.choice(options).blocks(common.use)
        return [block for block in blocks if is_lensing(block) or not common.conditional]

    @classmethod
    def in_use(cls, options: Mapping[str, Any] | None) -> Choice:
        """Return the chosen releases that ``use`` leaves."""
        options = options or {}
        with logged_errors(get_logger("cmblenslike")):
            choice = cls.choice(options)
            return choice.holding(choice.blocks(common_options(options).use))

    @classmethod
    def to_install(cls) -> Sequence[Publication]:
        """Return what cobaya-install is to fetch."""
        return cls.asked_for()

    @classmethod
    def asked_for(cls) -> Sequence[Publication]:
        """Return what the runs on cobaya's command line use. With none, return all there is."""
        runs = blocks_on_command_line(cls.__name__)
        choices = [cls.in_use(options) for options in runs] or [cls._everything]
        return list(dict.fromkeys(each for choice in choices for each in choice.publications))

    @classmethod
    def sampled_by_default(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        # cobaya asks for these before it knows where the data are, so the releases must tell.
        common, counted = common_options(options), cls.counted_blocks(options)
        blocks = cls.choice(options).blocks(common.use)
        choice, cmb = cls.choice(options).holding(blocks), [b for b in blocks if not is_lensing(b)]
        priors = [prior for release in choice.releases for prior in release.priors]
        acting = choice.calibrations(counted)
        if common.calibration == "shared":
            absolute = absolute_calibration(priors, choice.calibrations(cmb))
            priors = list(counted_once(priors, absolute))
            acting = choice.calibrations(set(counted) & set(cmb))
            if absolute and any(release.reconstruction for release in choice.releases):
                acting.append(absolute)
        templates = [name for release in choice.releases for name in release.templates]
        acting = templates if common.cmb_marginalized else acting + templates
        return default_params(priors, acting, templates, options.get("parameter_names"))

    @classmethod
    def get_desc(cls, info: Mapping[str, Any] | None = None) -> str:
        choice = cls.in_use(info)
        data = ", ".join(f"{each.title} {_cite(each)}" for each in choice.releases)
        joint = "".join(
            f" The covariance between the lensing spectra is from {_cite(each)}."
            for each in choice.publications
            if each not in choice.releases
        )
        return rf"{data}, with their cross-covariance \cite{{Schmittfull:2013uea}}.{joint}"

    @classmethod
    def get_bibtex(cls) -> str:
        publications = cls.asked_for()
        keys = ["Schmittfull:2013uea", *(key for each in publications for key in each.citations)]
        files = (
            each.get_associated_file_content(".bibtex") for each in (CobayaLikelihood, Published)
        )
        entries = "\n".join(files).split("\n\n")
        by_key = {entry.partition("{")[2].partition(",")[0]: entry.strip() for entry in entries}
        return "\n\n".join(by_key[key] for key in dict.fromkeys(keys)) + "\n"

    @classmethod
    def is_installed(cls, path: str, data: bool = True, **_: Any) -> bool:
        return not data or installation.is_installed(cls.to_install(), Path(path))

    @classmethod
    def install(
        cls,
        path: str,
        data: bool = True,
        force: bool = False,
        no_progress_bars: bool = False,
        **_: Any,
    ) -> bool:
        if data and not blocks_on_command_line(cls.__name__):
            get_logger("cmblenslike").info(
                "No run was named on cobaya's command line, so all of %s's data are installed.",
                cls.__name__,
            )
        return not data or installation.install(
            cls.to_install(), Path(path), force=force, quiet=no_progress_bars
        )

    def initialize(self) -> None:
        with logged_errors(self.log):
            choice, common = self.choice(vars(self)), common_options(vars(self))
            # From here on, they are options that any data set understands.
            self.use = choice.blocks(common.use)
            self.ell_range = _by_experiment(choice, common.ell_range or {})
        super().initialize()

    def read_dataset(self, options: LikelihoodOptions) -> DataSet:
        cross_terms = bool(options.cross_covariance)
        return self.in_use(vars(self)).dataset(self.packages_path, cross_terms=cross_terms)


class Published(ReleasesLikelihood):
    """Any of the public CMB and lensing bandpowers of Planck, ACT and SPT-3G."""

    cmb: Any
    lensing: Any
    _everything = Choice(RELEASES)

    @classmethod
    def choice(cls, options: Mapping[str, Any]) -> Choice:
        return Choice.named(cmb=options.get("cmb"), lensing=options.get("lensing"))

    @classmethod
    def in_use(cls, options: Mapping[str, Any] | None) -> Choice:
        # Given only the class's name, cobaya-install and cobaya-bib are asked for everything.
        return super().in_use(options) if options else cls._everything


def _by_experiment(choice: Choice, ell_range: Mapping[str, Any]) -> dict[str, Any]:
    ranges = {choice.with_experiment(name): ends for name, ends in ell_range.items()}
    if len(ranges) < len(ell_range):
        raise InputError(f"ell_range: two of {', '.join(ell_range)} are the same block")
    return ranges


def _cite(publication: Publication) -> str:
    return rf"\cite{{{','.join(publication.citations)}}}"
