"""The Fisher analysis of Schmittfull et al., in the cosmology of their footnote 13."""

import results
import temperature

import cmblenslike
from cmblenslike.analysis.fisher import fisher_errors
from cmblenslike.analysis.fisher_run import derivatives
from cmblenslike.cobaya_input import read_run
from cmblenslike.fiducial import fiducial_arrays, fiducial_from_arrays
from cmblenslike.files import prefixed, under
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings

RUN = read_run(results.HERE / "footnote13.yaml")
NAMES = [name for name, value in RUN["params"].items() if isinstance(value, dict)]


def settings():
    """Return those of the bundled mock, in the run's cosmology."""
    own = cmblenslike.load("schmittfull2013").provenance["settings"] | {"tau_nl": None}
    centre = {name: RUN["params"][name]["ref"] for name in NAMES}
    cosmology = centre | RUN["theory"]["camb"]["extra_args"]
    del cosmology["lmax"]
    return ForecastSettings.from_dict(own | {"cosmology": cosmology})


def simulate(store, ranks):
    if ranks.rank == 0:
        dataset, path = forecast(settings()), store / "footnote13.npz"
        dataset.save(path)
        run = RUN | {"likelihood": {"cmblenslike.CMBLensLike": {"dataset": str(path)}}}
        ((_, slopes),) = derivatives(run, progress=True).measurements
        spectra = prefixed("fiducial", fiducial_arrays(dataset.fiducial))
        results.save("fisher", exact={"slopes": slopes} | spectra)


def errors():
    """Return the errors for the paper's Eq. 62, and for all our terms."""
    stored = results.load("fisher")
    fiducial = fiducial_from_arrays(under("fiducial", stored), {})
    first, every = (
        forecast(settings().model_copy(update={"derivative_order": order}), fiducial=fiducial)
        for order in ("first", "all")
    )
    datasets = temperature.as_in_the_paper(first, "E8", "D4"), every
    return [fisher_errors(NAMES, [(dataset, stored["slopes"])]) for dataset in datasets]


def rows():
    papers, ours = errors()
    cases = [
        ("Largest rise in a Fisher error: E8", "0.5%", papers.rise("E8")),
        ("The same for E8 and D4", "0.7%", papers.rise("E8+D4")),
        ("The same with all our terms", "", ours.rise("E8+D4")),
    ]
    return [
        results.Row(f"{quantity} (`{NAMES[rise.argmax()]}`)", published, rise.max(), form=".2%")
        for quantity, published, rise in cases
    ]
