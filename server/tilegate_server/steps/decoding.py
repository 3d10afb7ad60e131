"""The `preprocess` step: light files are decoded at once, and heavy ones in the background."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import islice

from tilegate.bundle import Bundle
from tilegate.contract import IMAGE, MAX_BATCH, QUEUE_FULL, SELECTION
from tilegate.errors import ImageError, InputError, OverloadedError, TilegateError
from tilegate.imaging.gpu_jpeg import GpuDecoder
from tilegate.imaging.gpu_libraries import installed_library
from tilegate.media import is_media
from tilegate.stages import Preprocess
from tilegate.stages.preprocess import Decoded
from tilegate.stages.rounds import (
    Prepared,
    RoundScorer,
    needs_further_rounds,
)
from tilegate.stages.selection import decoded_at
from tilegate_server.steps.backlog import Backlog
from tilegate_server.steps.base import Answer, StepRequest, StepSettings, public_error
from tilegate_server.steps.lanes import Job, Lane, is_too_heavy
from tilegate_server.steps.media import MediaJobs
from tilegate_server.steps.rounds import Rounds

log = logging.getLogger(__name__)

_INLINE_MS, _MEDIUM_MS = 40, 400
"""The estimated decoding time that each lane takes on. The last lane takes any file."""
_TOO_MANY_VIEWS = ImageError("the image needs further rounds; send it alone", "send_alone")
_MEDIA = ImageError("a video or PDF takes a request of its own; send it alone", "send_alone")


class DecodingStep:
    def __init__(self, bundle: Bundle, settings: StepSettings) -> None:
        self._stage = stage = Preprocess(bundle.manifest.geometry, settings.read_policy().sampling)
        self._lane = Lane(stage, settings.queue, _MEDIUM_MS, then=Lane(stage, settings.queue))
        self._rounds = Rounds(settings.model_suffix, settings.queue)
        self._media = MediaJobs(bundle, settings)
        self._backlog = Backlog()
        self._most_waiting = settings.queue + MAX_BATCH  # the model is at work on one batch
        self._gpu = _gpu_decoder(stage) if settings.instance < settings.gpu_decoders else None

    def __call__(self, requests: Sequence[StepRequest]) -> list[Answer | Future[Answer]]:
        is_full = self._backlog.exceeds(self._most_waiting)
        refusals = [_refusal(request, is_full) for request in requests]
        files = [
            [] if refusal else list(request.tensors[IMAGE.name].flat)
            for request, refusal in zip(requests, refusals, strict=True)
        ]
        decoded = self._decode([data for own in files for data in own])
        return [
            refusal or self._answer(request, own, list(islice(decoded, len(own))))
            for request, refusal, own in zip(requests, refusals, files, strict=True)
        ]

    def _decode(self, files: list[bytes]) -> Iterator[Decoded]:
        on_gpu = self._gpu.read_views(files) if self._gpu else [None] * len(files)
        for data, views in zip(files, on_gpu, strict=True):
            try:
                yield _MEDIA if is_media(data) else views or self._stage.decode(data, _INLINE_MS)
            except Exception as cause:  # a bug that one file brings out must not fail the others
                yield public_error(cause)

    def _answer(
        self, request: StepRequest, files: list[bytes], images: list[Decoded]
    ) -> Answer | Future[Answer]:
        if request.is_joined:  # a slow file just fails, so that the others need not wait for it
            return self._tensors(
                [_TOO_MANY_VIEWS if needs_further_rounds(i) else i for i in images]
            )
        if images == [_MEDIA]:
            work = partial(self._packed, lambda: [self._media.prepare(files[0], request)])
            self._media.rounds.start(work, answer := Future[Answer]())
            return answer
        if any(map(is_too_heavy, images)):
            self._lane.submit(job := Job(files, images, self._finish))
        elif any(map(needs_further_rounds, images)):
            self._finish(job := Job(files, images, self._finish))
        else:
            return self._tensors(images, request.is_probe)
        return job.answer

    def _finish(self, job: Job) -> None:
        if any(map(needs_further_rounds, job.images)):
            self._rounds.start(partial(self._tensors, job.images), job.answer)
        else:
            job.answer.set_result(self._tensors(job.images))

    def _tensors(self, images: list[Decoded], is_probe: bool = False) -> Answer:
        scorer = RoundScorer(self._stage.geometry, self._rounds.score)
        return self._packed(
            lambda: [
                each if isinstance(each, TilegateError) else scorer.image(each) for each in images
            ],
            is_probe,
        )

    def _packed(
        self, prepare: Callable[[], list[Prepared | TilegateError]], is_probe: bool = False
    ) -> Answer:
        try:
            tensors = self._stage.tensors(files := prepare())
        except Exception as cause:
            return public_error(cause)
        if not is_probe:
            self._backlog.decoded(decoded_at(tensors[SELECTION.name]), len(files))
        return tensors


def _gpu_decoder(stage: Preprocess) -> GpuDecoder | None:
    try:
        library = installed_library()
        decoder = GpuDecoder(library, stage.geometry, stage.sampling.close_windows)
    except Exception as error:  # the CPU path does the same work
        log.warning(
            "JPEG is decoded on the CPU and not on the GPU: %s", " ".join(str(error).split())
        )
        return None
    log.info("JPEG is decoded on the GPU, with %s", library.name)
    return decoder


def _refusal(request: StepRequest, is_full: bool) -> TilegateError | None:
    if not 1 <= (count := request.tensors[IMAGE.name].size) <= MAX_BATCH:
        message = f"a request takes 1 to {MAX_BATCH} images, and this one has {count}"
        return InputError(message, "too_many_images")
    return OverloadedError(QUEUE_FULL) if is_full and not request.is_probe else None
