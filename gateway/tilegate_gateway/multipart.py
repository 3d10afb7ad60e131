"""The parts of a multipart body, as it streams by."""

from dataclasses import dataclass, field

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from tilegate.errors import InputError
from tilegate_gateway.content import Label, effective_type, media_type


@dataclass
class Part:
    headers: dict[bytes, bytes] = field(default_factory=dict)
    data: bytearray = field(default_factory=bytearray)
    ended: bool = False
    skipped: bool = False

    @property
    def label(self) -> Label:
        return Label(media_type(self.get("content-type")), self.name)

    @property
    def name(self) -> str:
        """The file's name, or else the field's."""
        _, options = parse_options_header(self.headers.get(b"content-disposition"))
        return (options.get(b"filename") or options.get(b"name", b"")).decode(errors="replace")

    def get(self, name: str) -> str:
        return self.headers.get(name.encode(), b"").decode("latin-1")

    def skip(self) -> None:
        """Keep none of its data."""
        self.skipped = True
        self.data.clear()


class Splitter:
    def __init__(self, content_type: str, max_parts: int) -> None:
        self.ended = False
        """The closing boundary has come."""
        self._max_parts = self._parts_left = max_parts
        self._parts: list[Part] = []
        self._name = self._value = b""
        self._headers: dict[bytes, bytes] = {}
        boundary = parse_options_header(effective_type(content_type))[1].get(b"boundary")
        if not boundary:
            raise InputError("the multipart body names no boundary", "bad_multipart")
        self.withheld_bytes = len(boundary) + 8
        """The most that may have been fed and be in no part yet, because it looks like an end."""
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_name,
                    "on_header_value": self._on_value,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_part,
                    "on_part_data": self._on_data,
                    "on_part_end": self._on_part_end,
                    "on_end": self._on_end,
                },
            )
        except FormParserError as error:
            raise _damaged(error) from error

    def feed(self, data: bytes) -> list[Part]:
        """The parts that have ended since the last call, and then the open one, if any."""
        try:
            self._parser.write(data)
        except FormParserError as error:
            raise _damaged(error) from error
        parts, self._parts = self._parts, [part for part in self._parts if not part.ended]
        return parts

    def check_ended(self) -> None:
        if not self.ended:
            raise _damaged("it lacks the closing boundary")

    def _on_name(self, data: bytes, start: int, end: int) -> None:
        self._name += data[start:end]

    def _on_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        self._headers[self._name.lower()] = self._value
        self._name = self._value = b""

    def _on_part(self) -> None:
        if not self._parts_left:
            raise InputError(f"the body has more than {self._max_parts:,} parts", "too_many_parts")
        self._parts_left -= 1
        self._parts.append(Part(self._headers))
        self._headers = {}

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if not self._parts[-1].skipped:
            self._parts[-1].data += memoryview(data)[start:end]

    def _on_part_end(self) -> None:
        self._parts[-1].ended = True

    def _on_end(self) -> None:
        self.ended = True


def _damaged(cause: object) -> InputError:
    return InputError(f"the multipart body is damaged: {cause}", "bad_multipart")
