"""Forecasts: the bundled deep one, many experiments, and iterative delensing. In CPU seconds.

    OMP_NUM_THREADS=1 python benchmarks/forecasts.py [low_noise] [experiments] [delensing]

The first two run on version 0.2 too.
"""

import sys
import time
from pathlib import Path

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings

PLANCKLENS = 8.6  # Its recorded seconds for five iterations, on one core.


def cpu_timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def low_noise():
    path = Path(__file__).parents[1] / "data" / "settings" / "low_noise.yaml"
    print(f"low_noise: {cpu_timed(lambda: forecast(ForecastSettings.from_file(path)))[0]:.1f} s")


def many(count):
    """Return the settings of experiments that differ in depth and in bins, all on the full sky."""
    experiments = [
        {
            "name": f"survey{index}",
            "noise": {"temperature": 10 + index, "beam": 5},
            "sky": 1,
            "cmb": {n: {"range": [30 + index, 1000], "width": 50} for n in ("tt", "te", "ee")},
            "lensing": {"cmb_range": [30, 1000], "bins": {"edges": [8, 41, 85, 130, 220, 401]}},
        }
        for index in range(count)
    ]
    return ForecastSettings.from_dict({"experiments": experiments})


def experiments():
    for count in (5, 10, 20):
        seconds, pairs = cpu_timed(lambda n=count: forecast(many(n)))[0], count * (count - 1) // 2
        print(
            f"{count} experiments: {seconds:.1f} s, or {seconds / pairs:.2f} s a pair", flush=True
        )


def delensing():
    from cmblenslike.theory.delensing import iterated
    from cmblenslike.theory.estimator import QuadraticEstimator
    from cmblenslike.theory.sources import LENSING
    from cmblenslike.theory.spectra import white_noise

    fiducial = load_fiducial(PLANCK_FIDUCIAL).up_to(3000)
    noise = white_noise(temperature=1, polarization=1.414, fwhm_arcmin=1.4, lmax=2000)

    def estimator(sky):
        options = {"ell_range": (30, 2000), "fields": "polarization"}
        return QuadraticEstimator.from_spectra(LENSING, sky.lensed, noise, **options)

    def work():
        found = iterated(estimator, fiducial, lmax=3000)
        return found, found.spectra(fiducial.unlensed)

    seconds, (found, _) = cpu_timed(work)
    print(f"Iterated N0 and spectra: {seconds:.2f} s; {PLANCKLENS / seconds:.0f}x plancklens")
    again = cpu_timed(lambda: [found.spectra(fiducial.unlensed) for _ in range(200)])[0]
    print(f"The delensed spectra of another model: {again / 200 * 1e3:.2f} ms")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["delensing", "low_noise", "experiments"]:
        {"low_noise": low_noise, "experiments": experiments, "delensing": delensing}[name]()
