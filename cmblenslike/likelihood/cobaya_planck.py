"""The cobaya likelihood of Planck's CMB and lensing bandpowers."""

from collections.abc import Mapping, Sequence
from typing import Any

from cmblenslike import planck
from cmblenslike.likelihood.cobaya_published import ReleasesLikelihood
from cmblenslike.published.choice import Choice
from cmblenslike.published.release import Publication


class Planck(ReleasesLikelihood):
    """`Published` with the choices fixed: plik_lite, and one of Planck's lensing releases."""

    lensing: Any
    _everything = Choice(planck.RELEASES)

    @classmethod
    def choice(cls, options: Mapping[str, Any]) -> Choice:
        return planck.planck_choice(options.get("lensing", cls.get_defaults()["lensing"]))

    @classmethod
    def to_install(cls) -> Sequence[Publication]:
        return planck.RELEASES
