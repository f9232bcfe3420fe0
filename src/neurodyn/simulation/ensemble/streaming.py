"""Accumulating the moments of an ensemble block by block, so that its paths are not stored."""

from dataclasses import replace

import numpy as np

from neurodyn.engine import status
from neurodyn.progress import ProgressCallback
from neurodyn.simulation.ensemble.job import Job, MemberResults
from neurodyn.simulation.ensemble.moments import SAMPLE_PATH_COUNT, CentralSums, Moments
from neurodyn.simulation.ensemble.population import Population
from neurodyn.simulation.ensemble.threads import run_tasks

_MIN_BLOCK_COUNT = 16  # for the threads to share


def stream_moments(
    job: Job, population: Population, times: np.ndarray, threads: int, progress: ProgressCallback | None
) -> MemberResults:
    """Return the results of `job`, which has no output times, with the moments at `times`.

    The blocks and the order in which they are merged are fixed, so the rounding does not depend on `threads`.
    """
    path_job, member_count = replace(job, options=replace(job.options, times=times)), len(population)
    times = path_job.times[: len(times)]  # in discrete time they are rounded to the grid
    size, results = path_job.choose_batch_size(member_count / _MIN_BLOCK_COUNT), MemberResults()
    blocks = [slice(first, min(first + size, member_count)) for first in range(0, member_count, size)]
    pending: dict[int, tuple[CentralSums, np.ndarray]] = {}
    total: CentralSums | None = None
    paths, merged_count = np.zeros((0, len(times), job.model.size)), 0

    def run_block(index: int, report_progress: ProgressCallback) -> tuple[MemberResults, CentralSums, np.ndarray]:
        block = population[blocks[index]]
        block_results = path_job.run_members(block, 1, report_progress)
        arrays = block_results.arrays
        x, arrays["x"] = arrays["x"][:, : len(times)], arrays["x"][:, -1:].copy()
        sums = CentralSums.from_paths(job.model, block.params, times, x, arrays["status"] == status.TERMINATED)
        return block_results, sums, x[:SAMPLE_PATH_COUNT].copy()

    def merge_block(index: int, outputs: tuple[MemberResults, CentralSums, np.ndarray]) -> None:
        nonlocal total, paths, merged_count
        results.store_rows(blocks[index], outputs[0], member_count)
        pending[index] = outputs[1:]
        while merged_count in pending:
            sums, samples = pending.pop(merged_count)
            total, merged_count = total.merge_sums(sums) if total else sums, merged_count + 1
            paths = np.concatenate([paths, samples[: SAMPLE_PATH_COUNT - len(paths)]])

    sizes = (block.stop - block.start for block in blocks)
    run_tasks(run_block, list(range(len(blocks))), sizes, threads, progress, merge_block)
    assert total
    return replace(results, moments=Moments.from_sums(job.model, times, total, paths))
