"""The `preprocess` step's work on a video or PDF, which it decodes and scores in the background."""

import io

from tilegate.bundle import Bundle
from tilegate.contract import TIMELINE
from tilegate.imaging.limits import check_bytes
from tilegate.media.reading import MediaReader
from tilegate.stages.rounds import Prepared, RoundScorer, stop_at_block
from tilegate_server.steps.base import StepRequest, StepSettings
from tilegate_server.steps.rounds import Rounds


class MediaJobs:
    def __init__(self, bundle: Bundle, settings: StepSettings) -> None:
        self.rounds = Rounds(settings.model_suffix, settings.queue)
        """Apart from those of images, so that long videos cannot take all their threads."""
        self._bundle, self._settings = bundle, settings

    def prepare(self, data: bytes, request: StepRequest) -> Prepared:
        check_bytes(len(data))
        policy = self._settings.read_policy()  # the rules change without a reload
        stop = stop_at_block(self._bundle, policy.rules(request.profile))
        geometry = self._bundle.manifest.geometry
        reader = MediaReader(io.BytesIO(data), geometry, policy.close_windows)
        wants_timeline = request.parameters.get(TIMELINE) is True
        return RoundScorer(geometry, self.rounds.score).media(
            reader, None if wants_timeline else stop
        )
