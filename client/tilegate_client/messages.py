"""Triton's inference messages, without tritonclient's wrappers, which copy a file several times."""

import io
from collections.abc import Sequence
from functools import cache

from PIL import Image
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelInferResponse

from tilegate.contract import ENSEMBLE, IMAGE, POLICY, PROBE_ID, PROFILE, VERDICT, Tensor
from tilegate.files.inputs import Source, read_source

INFER_METHOD = "/inference.GRPCInferenceService/ModelInfer"
_LENGTH_BYTES = 4  # before each string of a BYTES tensor


def image_request(
    source: Source, profile: str | None = None, outputs: Sequence[Tensor] = (VERDICT,)
) -> bytes:
    """A serialised `ModelInferRequest`."""
    if profile is None:
        return _request(read_source(source), outputs, model_name=ENSEMBLE)
    # A server without profiles would ignore the parameter, but it refuses this output.
    outputs = (*outputs, POLICY)
    parameters = {PROFILE: {"string_param": profile.encode(errors="replace")}}
    return _request(read_source(source), outputs, model_name=ENSEMBLE, parameters=parameters)


def probe_request(model: str = ENSEMBLE, outputs: Sequence[Tensor] = (VERDICT,)) -> bytes:
    return _request(_plain_picture(), outputs, model_name=model, id=PROBE_ID)


def read_outputs(response: bytes) -> dict[str, bytes]:
    """The one string of each BYTES output, by the output's name."""
    message = ModelInferResponse.FromString(response)
    pairs = zip(message.outputs, message.raw_output_contents, strict=True)
    return {output.name: content[_LENGTH_BYTES:] for output, content in pairs}


def _request(data: bytes, outputs: Sequence[Tensor], **fields: object) -> bytes:
    request = ModelInferRequest(
        inputs=[{"name": IMAGE.name, "datatype": IMAGE.dtype, "shape": IMAGE.shape}],
        outputs=[{"name": tensor.name} for tensor in outputs],
        raw_input_contents=[len(data).to_bytes(_LENGTH_BYTES, "little") + data],
        **fields,
    )
    return bytes(request.SerializeToString())


@cache
def _plain_picture() -> bytes:
    """It passes through all five steps."""
    file = io.BytesIO()
    Image.new("RGB", (224, 224), "grey").save(file, "JPEG")
    return file.getvalue()
