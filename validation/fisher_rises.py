"""The Fisher analysis of Schmittfull et al., with derivatives in their footnote 13's cosmology."""

import results
from temperature import as_in_the_paper

import cmblenslike
from cmblenslike.analysis.fisher import fisher_errors
from cmblenslike.analysis.fisher_run import derivatives
from cmblenslike.cobaya_input import read_run

RUN = read_run(results.HERE / "footnote13.yaml")


def simulate(store, ranks):
    if ranks.rank == 0:
        ((_, slopes),) = derivatives(RUN, progress=True).measurements
        results.save("fisher", exact={"slopes": slopes})


def rows():
    dataset, names = (
        as_in_the_paper(cmblenslike.load("schmittfull2013"), "E8", "D4"),
        list(RUN["params"]),
    )
    errors = fisher_errors(names, [(dataset, results.load("fisher")["slopes"])])
    return [
        results.Row(
            f"Largest rise in a Fisher error: {terms}",
            published,
            max(errors.rise(terms)),
            form=".2%",
        )
        for terms, published in (("E8", "0.5%"), ("E8+D4", "0.7%"))
    ]
