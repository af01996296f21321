"""Remake the tables and figures of docs/validation.md from the compact results."""

import consistent_skies
import delensed_terms
import error_bars
import filters
import fisher_rises
import foregrounds
import foreign_skies
import frequencies
import masked
import modulation
import null_suite
import planck_chains
import polarized
import pure_b
import real_size
import splits
import temperature_figures as figures
import temperature_rows as schmittfull
import two_experiment_terms
from results import HERE, write_tables

PAGE = HERE.parent / "docs" / "validation.md"


def image(name):
    return PAGE.parent / "images" / f"validation_{name}.png"


def schmittfull_rows():
    cases, tilted = schmittfull.likelihood_cases(), schmittfull.likelihood_cases(1002)[3:]
    widths = {name: likelihood.width_test(rows) for name, likelihood, rows in cases}
    areas = {name: likelihood.width_test(rows, tilt=True) for name, likelihood, rows in tilted}
    figures.mean_power(image("fig1"))
    figures.noise_term(image("fig4"))
    figures.matter_term(image("fig5"))
    figures.first_mode(image("fig6"))
    figures.amplitude_correlation(image("fig8"))
    figures.likelihood_widths(image("fig9"), cases, widths)
    figures.tilt_contours(image("fig10"), tilted, areas)
    return [
        *schmittfull.mean_rows(),
        *schmittfull.term_rows(),
        *schmittfull.shape_rows(),
        *schmittfull.amplitude_rows(),
        *schmittfull.other_analysis_rows(),
        *fisher_rises.rows(),
        *schmittfull.likelihood_rows(widths, areas),
    ]


def marzouk_rows():
    products, covered = modulation.recovery()
    modulation.draw(image("tau_nl"), products)
    return modulation.rows(products, covered)


def published_table():
    lines = ["| Quantity | Published | Here | Monte Carlo error |", "|---|---|---|---|"]
    sections = {
        "Schmittfull et al.": schmittfull_rows,
        "Marzouk et al.": marzouk_rows,
        "Planck": planck_chains.rows,
    }
    for title, rows in sections.items():
        lines += [f"| **{title}** | | | |", *map(str, rows())]
    return lines


def main():
    tables = {
        "published": published_table,
        "polarized": polarized.table,
        "errors": error_bars.table,
        "stand-in": masked.table,
        "filter closure": filters.closure_table,
        "filter tolerance": filters.tolerance_table,
        "two experiments": two_experiment_terms.table,
        "consistency": consistent_skies.table,
        "delensed": delensed_terms.table,
        "null tests": null_suite.table,
        **real_size.tables(),
    }
    write_tables(PAGE, tables)
    ground = {"splits": splits.table, "pure b": pure_b.table}
    for study in foregrounds, frequencies, foreign_skies:
        ground |= study.tables()
    write_tables(PAGE.with_name("validation_ground.md"), ground)
    print(f"Wrote {PAGE} and its figures")


if __name__ == "__main__":
    main()
