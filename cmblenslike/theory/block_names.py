"""The names of a data set's blocks: ``EXPERIMENT.SPECTRUM``, or the spectrum alone."""


def block_name(experiment: str, spectrum: str) -> str:
    """Return a name such as ``act.tt``, or ``tt`` if the experiment has no name."""
    return f"{experiment}.{spectrum}" if experiment else spectrum


def spectrum_of(name: str) -> str:
    """Return the ``tt`` of ``act.tt`` or of ``tt``."""
    return name.rpartition(".")[2]


def experiment_of(name: str) -> str:
    """Return the ``act`` of ``act.tt``, and an empty string for ``tt``."""
    return name.rpartition(".")[0]


def is_lensing(name: str) -> bool:
    """Tell whether a block holds a lensing spectrum."""
    return spectrum_of(name) == "pp"
