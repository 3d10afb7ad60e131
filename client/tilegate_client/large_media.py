"""A video or PDF too large for one request: its views are chosen here, and sent as images."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial

from PIL import Image

from tilegate.classifier import OnProgress
from tilegate.contract import EVIDENCE, MAX_IMAGE_BYTES, POLICY, Array
from tilegate.coverage import Coverage, Place
from tilegate.decision.decide import blocks, decide
from tilegate.decision.evidence import Evidence, ViewEvidence
from tilegate.decision.policy import Policy
from tilegate.decision.verdict import Verdict
from tilegate.errors import ImageError, UnavailableError
from tilegate.files.inputs import Source, open_source
from tilegate.geometry import Geometry
from tilegate_client.messages import Outputs, Query, plain_picture

Ask = Callable[[bytes, Query], Outputs]

_SENT = Geometry(grid=1, side=384)
"""The largest input of the usual models. The server scales each view to its own."""
_VIEWS_AT_ONCE = 8


def classify_in_parts(
    source: Source,
    ask: Ask,
    profile: str | None,
    timeline: bool,
    on_progress: OnProgress | None = None,
) -> Verdict:
    try:
        from tilegate.media.reading import MediaReader
    except ModuleNotFoundError as error:
        message = f"a video or PDF over {MAX_IMAGE_BYTES >> 20} MiB needs tilegate[media] here"
        raise ImageError(message, "missing_extra") from error
    outputs = ask(plain_picture(), Query((EVIDENCE.name, POLICY.name)))
    plain, policy = (
        Evidence.from_json(outputs[EVIDENCE.name]),
        Policy.model_validate_json(outputs[POLICY.name]),
    )
    rules, score = policy.rules(profile), partial(_score, ask, plain.model)
    views, is_stopped = list[ViewEvidence](), False
    with open_source(source) as file, ThreadPoolExecutor(_VIEWS_AT_ONCE) as pool:
        reader = MediaReader(file, _SENT, policy.close_windows, on_progress)
        with closing(reader.rounds()) as rounds:
            for sent in rounds:
                scored = pool.map(score, sent.pictures, sent.names, sent.places)
                views += (found := [view for each in scored for view in each])
                if not timeline and any(blocks(each.logits, plain.groups, rules) for each in found):
                    is_stopped = True
                    break
    coverage = Coverage.STOPPED if is_stopped else reader.coverage
    evidence = replace(plain, views=tuple(views) or plain.views)
    return decide(replace(evidence, coverage=coverage, duration_s=reader.duration_s), rules)


def _score(ask: Ask, model: str, picture: Array, name: str, place: Place) -> list[ViewEvidence]:
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=95)
    evidence = Evidence.from_json(ask(file.getvalue(), Query((EVIDENCE.name,)))[EVIDENCE.name])
    if evidence.model != model:
        raise UnavailableError("the server's model changed while the file was being judged")
    return [replace(view, name=name, place=place) for view in evidence.views]
