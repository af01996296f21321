"""How far the results of `Published` depend on the noise levels and overlaps that it assumes.

    python validation/published_assumptions.py PACKAGES

It prints the table of docs/validation_published.md, in about a minute.
"""

import sys
from dataclasses import replace

from cmblenslike import JointLikelihood
from cmblenslike.analysis.amplitudes import every_estimator
from cmblenslike.join import join_parts
from cmblenslike.published.choice import Choice
from cmblenslike.published.overlaps import overlaps_of
from cmblenslike.theory.block_names import experiment_of

CHOICE = Choice.named(
    cmb=["planck", "act_dr6", "spt3g_2018"], lensing=["planck_pr4", "act_dr6", "spt3g_2018"]
)


def with_noise(parts, experiment, factor):
    def noisier(stated):
        levels = stated.noise.model_dump(include={"temperature", "polarization"}, exclude_none=True)
        noise = stated.noise.model_copy(update={n: factor * level for n, level in levels.items()})
        return stated.model_copy(update={"noise": noise})

    def of_part(part):
        stated = part.reconstructions.get(experiment)
        changed = {experiment: noisier(stated)} if stated else {}
        return replace(part, reconstructions=part.reconstructions | changed)

    return [of_part(part) for part in parts]


def with_overlap(overlaps, experiments, factor):
    """Scale the overlaps between two experiments, or with none named, those within each."""

    def is_meant(entry):
        names = {experiment_of(name) or name for name in entry.between}
        return names == set(experiments) if experiments else len(names) == 1

    return [
        entry.model_copy(update={"fraction": entry.fraction * factor}) if is_meant(entry) else entry
        for entry in overlaps
    ]


def results(parts, overlaps, **options):
    dataset = join_parts(parts, overlaps=overlaps, **options)
    amplitude = every_estimator(dataset)["lensing given the CMB"]
    chi_squared = JointLikelihood(dataset).chi_squared(dataset.fiducial.lensed, A_fg=1)
    return chi_squared, amplitude.value, amplitude.error


def main(packages):
    parts = CHOICE.parts(packages)
    overlaps = overlaps_of([release.footprint for release in CHOICE.releases])
    chi_squared, amplitude, error = results(parts, overlaps)
    print(f"As assumed: chi^2 = {chi_squared:.2f}, A = {amplitude:.4f} +- {error:.4f}")

    def row(label, found):
        print(
            f"| {label} | {found[0] - chi_squared:+.2f} | {(found[1] - amplitude) / error:+.3f} "
            f"| {found[2] / error - 1:+.2%} |",
            flush=True,
        )

    for name in ("planck", "act", "spt3g"):
        row(f"{name}: noise x 1.5", results(with_noise(parts, name, 1.5), overlaps))
    row("Overlaps within experiments x 0.9", results(parts, with_overlap(overlaps, (), 0.9)))
    for pair in [("planck", "act"), ("planck", "spt3g"), ("act", "spt3g")]:
        row(
            f"{' and '.join(pair)}: overlap x 0.8",
            results(parts, with_overlap(overlaps, pair, 0.8)),
        )
    row("No cross terms", results(parts, overlaps, cross_terms=False))


if __name__ == "__main__":
    main(sys.argv[1])
