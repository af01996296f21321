"""Carrying out a build's simulations one at a time, so that each can be timed."""

from pathlib import Path

from cmblenslike.build.schedule import jobs_of, records_of


class Skies:
    def __init__(self, pipeline, store):
        self.spectra, self.named = pipeline.workers(Path(store))
        self.workers = [*self.spectra, *self.named.values()]
        self._stages = jobs_of(self.workers)

    def run(self, index, *, stage="simulations", ahead=False, keep=False):
        """Return the record of each worker for one sky, that of the CMB spectra first."""
        job = {self.workers[n]: task for n, task in self._stages[stage][index].items()}
        for worker in job if ahead else ():
            worker.expect(worker.simulations[index + 1])
        done = list(records_of(job))
        for worker, task, record in done if keep else ():
            worker.store.write(task, record)
        return [record for *_, record in done]
