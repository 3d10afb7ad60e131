"""Triton's inference messages, without tritonclient's wrappers, which copy a file several times."""

import io
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from PIL import Image
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelInferResponse

from tilegate import contract
from tilegate.contract import ACTION, ENSEMBLE, IMAGE, POLICY, VERDICT

INFER_METHOD = "/inference.GRPCInferenceService/ModelInfer"
_LENGTH_BYTES = 4  # before each string of a BYTES tensor

Outputs = dict[str, bytes]
"""One image's string of each output, by the output's name."""


class Query(NamedTuple):
    """What a caller wants to know of an image. Images with the same one can share a request."""

    outputs: tuple[str, ...] = (VERDICT.name,)
    profile: str | None = None
    timeline: bool = False


def image_request(images: Sequence[bytes], query: Query) -> bytes:
    """A serialised `ModelInferRequest`."""
    return _filled(_template(len(images), query), images)


def probe_request(query: Query, model: str = ENSEMBLE) -> bytes:
    request = ModelInferRequest.FromString(_template(1, query))
    request.model_name, request.id = model, contract.PROBE_ID
    request.parameters["priority"].int64_param = contract.PROBE_PRIORITY
    return _filled(request.SerializeToString(), [plain_picture()])


def read_outputs(response: bytes, images: int = 1) -> list[Outputs]:
    message = ModelInferResponse.FromString(response)
    results: list[Outputs] = [{} for _ in range(images)]
    for output, content in zip(message.outputs, message.raw_output_contents, strict=True):
        values = list(_strings(content)) * (images if output.name == POLICY.name else 1)
        for result, value in zip(results, values, strict=True):
            result[output.name] = value
    return results


@lru_cache(1024)
def _template(images: int, query: Query) -> bytes:
    """A request without the files."""
    request, outputs = ModelInferRequest(model_name=ENSEMBLE), set(query.outputs)
    request.inputs.add(name=IMAGE.name, datatype=IMAGE.dtype, shape=[images])
    if query.profile is not None:
        request.parameters[contract.PROFILE].string_param = query.profile.encode(errors="replace")
        outputs.add(POLICY.name)  # a server without profiles ignores the parameter, but not this
    if query.timeline:
        request.parameters[contract.TIMELINE].bool_param = True
    if images > 1:
        request.parameters[contract.JOINED].bool_param = True
        outputs.add(ACTION.name)
    request.parameters[contract.OUTPUTS].string_param = " ".join(outputs)
    for name in outputs:
        request.outputs.add(name=name)
    return bytes(request.SerializeToString())


def _filled(template: bytes, images: Sequence[bytes]) -> bytes:
    request = ModelInferRequest.FromString(template)
    lengths = (len(data).to_bytes(_LENGTH_BYTES, "little") for data in images)
    request.raw_input_contents.append(b"".join(chain(*zip(lengths, images, strict=True))))
    return bytes(request.SerializeToString())


def _strings(content: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(content):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(content[end:start], "little")
        yield content[start:end]


@cache
def plain_picture() -> bytes:
    """It passes through all five steps."""
    file = io.BytesIO()
    Image.new("RGB", (224, 224), "grey").save(file, "JPEG")
    return file.getvalue()
