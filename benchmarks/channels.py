"""CPU seconds for one masked, polarized sky of four splits, by the number of frequencies."""

import time

from cmblenslike.build.assemble import assemble
from cmblenslike.build.settings import BuildSettings

FREQUENCIES, SKIES = [145, 93, 225, 280, 39, 27], 3


def seconds(channels):
    splits = [
        {"frequency": frequency, "beam": 1500 / frequency, "noise": {"temperature": 20}}
        for frequency in FREQUENCIES[:channels]
    ]
    settings = {"nside": 256, "lmax": 512, "splits": splits * 4, "simulations": {"count": 8}}
    settings |= {"mask": {"sky_fraction": 0.6, "apodization": 300}}
    settings |= {"foregrounds": ["tsz", "cib", "dust"], "cmb": {"ee": {"edges": [30, 500]}}}
    sims = assemble(BuildSettings.from_dict(settings)).sims
    sims.sim(SKIES)
    start = time.process_time()
    for index in range(SKIES):
        sims.sim(index)
    return (time.process_time() - start) / SKIES


if __name__ == "__main__":
    for count in 1, 2, 3, 6:
        print(f"{count} frequencies: {seconds(count):.2f} CPU-s a sky", flush=True)
