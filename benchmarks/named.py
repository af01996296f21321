"""How the CPU time of a small build grows with the number of its named reconstructions."""

import tempfile
import time

from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings

VALUES = {
    "nside": 32,
    "lmax": 64,
    "splits": [{"beam": 120, "noise": {"temperature": 100}}] * 2,
    "mask": {"sky_fraction": 0.8, "apodization": 600},
    "lensing": {
        "estimator": "temperature",
        "cmb_range": [2, 64],
        "bins": {"edges": [4, 20, 40]},
        "monte_carlo_normalization": False,
    },
    "covariance": "analytic",
    "simulations": {"count": 8, "input_lmax": 128},
}


def main():
    for count in 1, 6, 20, 60:
        ranges = [[2 + n % 8, 64 - n // 8] for n in range(1, count)]
        named = {f"r{n}": {"like": "lensing", "cmb_range": own} for n, own in enumerate(ranges)}
        settings = BuildSettings.from_dict(VALUES | {"reconstructions": named})
        with tempfile.TemporaryDirectory() as store:
            start = time.process_time()
            build(settings, store, progress=False)
        seconds = time.process_time() - start
        print(f"{count} reconstructions: {seconds:.3g} CPU seconds, {seconds / count:.2g} each")


if __name__ == "__main__":
    main()
