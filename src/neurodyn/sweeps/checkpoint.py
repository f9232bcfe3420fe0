"""The finished chunks of a sweep, in a directory."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.formats.archive import read_archive, write_archive
from neurodyn.formats.file_io import FilePath, translate_read_errors
from neurodyn.formats.model_spec import compute_fingerprint
from neurodyn.model.system import System
from neurodyn.simulation.ensemble.job import Job, MemberResults
from neurodyn.simulation.ensemble.population import Population
from neurodyn.simulation.ensemble.storage import options_to_content, population_to_content
from neurodyn.validation import require_integer

_PLACEHOLDER_MODEL = System({"x": 0})  # for the fingerprint of anything but the model
_MANIFEST_NAME = "checkpoint.npz"
_CHUNK_NAME_PATTERN = re.compile(r"chunk-[0-9a-f]{16}-\d+\.npz")


class CheckpointMismatchError(ModelError):
    """The directory holds the checkpoint of another sweep, or one that cannot be read."""


class Checkpoint:
    """The checkpoint in `directory` of `job` for the `population` on `axes`. Every file is written atomically.

    A manifest holds the digests of the sweep and its `chunk_size`, which overrides the argument. The name of each chunk
    holds a digest too. Opening the directory of another sweep raises `CheckpointMismatchError` and changes nothing.
    """

    def __init__(
        self, directory: FilePath, job: Job, axes: dict[str, np.ndarray], population: Population, chunk_size: int
    ) -> None:
        if not isinstance(directory, str | PathLike):
            raise ModelError(f"checkpoint must be the path of a directory, not {directory!r:.60}")
        self._directory = Path(directory).expanduser()
        if self._directory.exists() and not self._directory.is_dir():
            raise ModelError(f"checkpoint: {self._directory} is a file; give a directory")
        members = population_to_content(population)
        if any(formula is None for _, formula in members["functions"]):
            raise ModelError(
                "checkpoint: a history is a Python function, so a later run could not detect a change in it; "
                "write it as numbers or as a formula in t"
            )
        inputs = {"grid": list(axes.items()), "history": members, **options_to_content(job)}
        digests = {"model": compute_fingerprint(job.model)}
        digests |= {key: compute_fingerprint(_PLACEHOLDER_MODEL, value) for key, value in inputs.items()}
        manifest_path = self._directory / _MANIFEST_NAME
        if manifest_path.exists() and manifest_path.stat().st_size:  # a crash can leave it empty
            try:
                content = read_archive(manifest_path, "sweep checkpoint")[1]
            except ModelError as error:
                raise CheckpointMismatchError(
                    f"checkpoint: {error}. Choose another directory, or delete this one to start again"
                ) from None
            with translate_read_errors(manifest_path):
                if job.options.has_adaptive_atol and content["digests"].get("atol") == _compute_fixed_atol_digest():
                    digests["atol"] = content["digests"]["atol"]
                if digests["model"] != content["digests"].get("model"):
                    digests["model"] = compute_fingerprint(job.model, densifies_algebra=True)
                self._check_digests(digests, content["digests"])
                chunk_size = require_integer(content["chunk_size"], f"{manifest_path}: chunk_size")
        else:
            write_archive(manifest_path, "sweep checkpoint", {"digests": digests, "chunk_size": chunk_size})
        self._sweep_digest = compute_fingerprint(_PLACEHOLDER_MODEL, digests)[:16]
        self.chunk_size = chunk_size

    def read_chunk(self, rows: np.ndarray) -> MemberResults | None:
        """Return the results of the members `rows`, or None if their file is missing or corrupt."""
        try:
            content = read_archive(self._get_chunk_path(rows), "sweep chunk")[1]
        except ModelError:
            return None
        if not np.array_equal(content["rows"], rows):
            return None
        return MemberResults(content["arrays"], Counter(content["stats"]))

    def write_chunk(self, rows: np.ndarray, results: MemberResults) -> None:
        """Save the `results` of the members `rows`."""
        content = {"rows": rows, "arrays": results.arrays, "stats": results.stats}
        write_archive(self._get_chunk_path(rows), "sweep chunk", content)

    def _get_chunk_path(self, rows: np.ndarray) -> Path:
        return self._directory / f"chunk-{self._sweep_digest}-{rows[0]}.npz"

    def _check_digests(self, expected: dict[str, str], stored: dict[str, str]) -> None:
        for key, digest in expected.items():
            if stored.get(key) != digest:
                raise CheckpointMismatchError(
                    f"checkpoint: {self._directory} belongs to a sweep with a different {key}, so it cannot be "
                    "resumed. Choose another directory, or delete this one to start again"
                )


def _compute_fixed_atol_digest() -> str:
    """The digest of `atol` in a checkpoint that version 0.1 wrote under its default."""
    return compute_fingerprint(_PLACEHOLDER_MODEL, 1e-9)


def delete_checkpoint(directory: Path) -> None:
    """Delete the checkpoint's own files in `directory`, and then `directory` if it is empty."""
    for path in directory.iterdir():
        if _CHUNK_NAME_PATTERN.fullmatch(path.name):
            path.unlink()
    (directory / _MANIFEST_NAME).unlink(missing_ok=True)
    if not any(directory.iterdir()):
        directory.rmdir()
