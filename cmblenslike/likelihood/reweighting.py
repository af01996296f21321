"""Telling cobaya-post's model from that of a whole run."""

from typing import Any


def is_reweighting(model: Any) -> bool:
    """Tell whether ``model`` may hold only the likelihoods that cobaya-post adds to a chain.

    cobaya-post ends them with the likelihood ``one``, which takes the chain's other parameters.
    """
    return "one" in model.likelihood
