"""Resource limits for one video or PDF."""

MAX_DURATION_S = 24 * 3600
MAX_FRAME_PIXELS = 8192 * 4352
"""8K video, and the largest that H.264 and HEVC allow."""
MAX_TRACKS = 4
MAX_PAGES = 10_000
MAX_VIEWS = 50_000
MEMORY_BYTES = {"video": 3 * 2**30, "PDF": 3 * 2**29}
"""The address space of a decoder's process."""
FILES_AT_ONCE = 8
_SECONDS, _SECONDS_A_MEGABYTE = 30, 10


def processor_seconds(file_bytes: int) -> float:
    """The limit grows with the file, so small but costly files stop soonest."""
    return _SECONDS + _SECONDS_A_MEGABYTE * file_bytes / 1e6
