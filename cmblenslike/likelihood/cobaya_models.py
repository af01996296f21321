"""Opening a cobaya input's model, to evaluate it without a sampler."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cobaya import get_model
from cobaya.log import LoggedError

from cmblenslike.base.errors import InputError
from cmblenslike.cobaya_input import model_input
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood


@contextmanager
def opened_model(info: Mapping[str, Any]) -> Iterator[Any]:
    """Give the model of a cobaya input, which logs only warnings, and fails with `InputError`."""
    try:
        with get_model({**model_input(info), "debug": logging.WARNING}) as model:
            yield model
    except LoggedError as error:
        raise InputError(f"cobaya cannot evaluate this run: {error}") from error


def with_gaussian_blocks(model: Any) -> list[CobayaLikelihood]:
    """Return our likelihoods that hold CMB or lensing bandpowers, and refuse a model with none."""
    ours = [each for each in model.likelihood.values() if isinstance(each, CobayaLikelihood)]
    if found := [each for each in ours if each.joint.gaussian]:
        return found
    raise InputError("the run has no cmblenslike likelihood with CMB or lensing bandpowers")
