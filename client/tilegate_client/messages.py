"""Triton's inference messages.

They are used without tritonclient's wrappers, which copy a file several times.
"""

import io
from functools import cache

from PIL import Image
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelInferResponse

from tilegate.classifier import Source, read_source
from tilegate.contract import ENSEMBLE, IMAGE, PROBE_ID, VERDICT
from tilegate.verdict import Verdict

INFER_METHOD = "/inference.GRPCInferenceService/ModelInfer"
_LENGTH_BYTES = 4  # before each string of a BYTES tensor
_CONTENTS_TAG = ModelInferRequest.RAW_INPUT_CONTENTS_FIELD_NUMBER << 3 | 2


def image_request(source: Source, model: str = ENSEMBLE, request_id: str = "") -> bytes:
    """A serialised `ModelInferRequest`. Its last field is written here, to copy the file once."""
    data = read_source(source)
    size = _LENGTH_BYTES + len(data)
    varint = [size >> shift & 0x7F | 0x80 for shift in (0, 7, 14)] + [size >> 21]
    contents = bytes([_CONTENTS_TAG, *varint]), len(data).to_bytes(_LENGTH_BYTES, "little"), data
    return b"".join((_other_fields(model, request_id), *contents))


def probe_request(model: str = ENSEMBLE) -> bytes:
    return image_request(_plain_picture(), model, PROBE_ID)


def read_verdict(response: bytes) -> Verdict:
    [text] = ModelInferResponse.FromString(response).raw_output_contents
    return Verdict.from_json(text[_LENGTH_BYTES:].decode())


@cache
def _other_fields(model: str, request_id: str) -> bytes:
    request = ModelInferRequest(
        model_name=model,
        id=request_id,
        inputs=[{"name": IMAGE.name, "datatype": IMAGE.dtype, "shape": IMAGE.shape}],
        outputs=[{"name": VERDICT.name}],
    )
    return bytes(request.SerializeToString())


@cache
def _plain_picture() -> bytes:
    """It passes through all five steps."""
    file = io.BytesIO()
    Image.new("RGB", (224, 224), "grey").save(file, "JPEG")
    return file.getvalue()
