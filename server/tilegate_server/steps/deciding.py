"""The `threshold` step: verdicts under each caller's profile, and the counts of them."""

import logging
from collections.abc import Sequence

from tilegate.bundle import Bundle
from tilegate.contract import OUTPUTS, SELECTION
from tilegate.decision.verdict import Verdict
from tilegate.errors import InputError
from tilegate.stages import Threshold
from tilegate.stages.selection import decoded_at
from tilegate_server import POLICY_FILE, metrics
from tilegate_server.steps.backlog import Backlog
from tilegate_server.steps.base import Answer, StepRequest, StepSettings, public_error

log = logging.getLogger(__name__)


class DecidingStep:
    def __init__(self, bundle: Bundle, settings: StepSettings) -> None:
        self._settings = settings
        self._policy_file = settings.bundle / POLICY_FILE
        self._policy_version = self._stored_version()
        self._stage = Threshold(bundle, settings.read_policy())
        self._backlog = Backlog()

    def __call__(self, requests: Sequence[StepRequest]) -> list[Answer]:
        self._refresh_policy()
        return [self._answer(request) for request in requests]

    def _answer(self, request: StepRequest) -> Answer:
        if not request.is_probe:  # a probe overtakes the others, so it says nothing of them
            self._backlog.judged(decoded_at(request.tensors[SELECTION.name]))
        wanted = str(request.parameters.get(OUTPUTS, "")).split()
        try:
            outcomes, tensors = self._stage.answer(request.tensors, request.profile, wanted)
        except Exception as cause:  # it must not fail the other requests
            return public_error(cause)
        for outcome in () if request.is_probe else outcomes:
            if isinstance(outcome, Verdict):
                metrics.verdicts(outcome.action, outcome.category).inc()
            elif request.is_counted:
                metrics.errors(outcome.reason).inc()
        return tensors

    def _refresh_policy(self) -> None:
        """New rules arrive as a new policy file, so that no model has to be loaded again."""
        if (version := self._stored_version()) != self._policy_version:
            self._policy_version = version
            try:
                self._stage.use_policy(self._settings.read_policy())
            except InputError as error:
                log.error("The old rules stay in force: %s", error)

    def _stored_version(self) -> tuple[int, int]:
        status = self._policy_file.stat()
        return status.st_ino, status.st_mtime_ns
