"""All that a worker remembers between requests."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pgkeras.worker import runtime
from pgkeras.worker.data.buffers import Pass
from pgkeras.worker.model.served import ServedModels

if TYPE_CHECKING:
    from pgkeras.worker.data.groups import Records
    from pgkeras.worker.train.job import Job


class Context:
    def __init__(self) -> None:
        self.held = False
        """This says whether a job has the worker, which then does not end of idleness."""
        self.current_pass: Pass | None = None
        self.means: dict[str, np.ndarray] = {}
        self.gathered: dict[str, Records] = {}
        """These are the records of the next batch of groups, by split."""
        self.served = ServedModels()
        self.resting_bytes: int | None = None
        """This is the process's size after its first job that trained."""
        self._job: Job | None = None

    @property
    def job(self) -> Job:
        """Return the job, which is made on first use because that starts TensorFlow."""
        if self._job is None:
            runtime.require_keras()
            from pgkeras.worker.train.job import Job

            self._job = Job()
        return self._job

    @property
    def has_job(self) -> bool:
        return self._job is not None

    def forget_job(self) -> None:
        self.held = False
        self.current_pass = None
        self.means = {}
        self.gathered = {}
        self._job = None
