"""One simulation of a small build: nside 128, T alone, and an estimator to l = 64.

The comparison is the same build with its input to l = 1256, as version 0.1 had it, and that
version's recorded cost.
"""

import tempfile

from skies import Skies
from timing import report, timed, yardstick

from cmblenslike.base.heap import reused_memory
from cmblenslike.build.assemble import assemble
from cmblenslike.build.settings import BuildSettings

SKIES = 20
RECORDED_COST = {"isotropic": 1, "optimal": 5}
VALUES = {
    "nside": 128,
    "lmax": 256,
    "splits": [{"beam": 60, "noise": {"temperature": 30}}],
    "mask": {"sky_fraction": 0.75, "apodization": 120},
    "tau_nl": {"estimator": "temperature", "cmb_range": [2, 64], "range": [1, 5], "modulated": 2},
}


def seconds_a_sky(kind, **simulations):
    changes = {"filter": {"kind": kind}, "simulations": {"count": SKIES + 1, **simulations}}
    with tempfile.TemporaryDirectory() as folder, reused_memory():  # As in a build.
        settings = BuildSettings.from_dict(VALUES | changes)
        skies = Skies(assemble(settings), folder)
        skies.run(0)
        return timed(lambda: list(map(skies.run, range(1, SKIES + 1))))[0] / SKIES


def main():
    for kind, cost in RECORDED_COST.items():
        seconds = seconds_a_sky(kind)
        peers = {
            "with the long input": seconds_a_sky(kind, input_lmax=1256),
            f"version 0.1 ({cost} U, recorded)": cost * yardstick(),
        }
        for name, peer in peers.items():
            work, accuracy = f"A small sky with the {kind} filter", "see validation/short_input.py"
            report(work, seconds, peer, target=5, peer_name=name, accuracy=accuracy)


if __name__ == "__main__":
    main()
