"""Remembering init segments, and finding those that a fragment may belong to.

Only a playlist says which is the right one, and a fragment does not name its playlist. So the
likeliest few are tried, going by the URLs. The decoder cannot confirm the choice: with the init
segment of another rendition, H.264 gives frames of noise and no error.
"""

import re
from typing import NamedTuple

from cachetools import LRUCache

from tilegate_gateway.media.segments import Fragment, Init

_REMEMBERED_BYTES = 32 * 2**20
_ENTRY_BYTES = 1024
_MOST_IN_A_FOLDER = 64
_FOLDERS_SEARCHED = 3
"""A fragment's own, and those above it."""
_MOST_TRIED = 4
_COMPARED_CHARACTERS = 1024
_WORD = re.compile(r"[a-z]+|[0-9]+")
_NEUTRAL_WORD = re.compile(r"init[a-z]*|header|\.[^.]*\Z")


class _Entry(NamedTuple):
    url: str
    init: Init


class Candidates(NamedTuple):
    videos: dict[Init, bool]
    """Each with whether its name says that it is the fragment's."""
    may_be_sound: bool


class InitSegments:
    def __init__(self) -> None:
        self._folders = LRUCache[str, list[_Entry]](_REMEMBERED_BYTES, _size)

    def note(self, url: str, init: Init) -> None:
        folder = _folder(_path(url))
        others = [
            entry
            for entry in self._folders.get(folder, [])
            if (_path(entry.url), entry.init) != (_path(url), init)
        ]
        self._folders[folder] = [_Entry(url, init), *others][:_MOST_IN_A_FOLDER]

    def candidates(self, url: str, fragment: Fragment) -> Candidates:
        entries = self._nearest(url, fragment)
        # Byte ranges of one file share its path.
        entries = [entry for entry in entries if _path(entry.url) == _path(url)] or entries
        named, words = (
            {entry.init for entry in entries if _is_named_for(entry.url, url)},
            _words(url),
        )
        entries.sort(key=lambda entry: (entry.init not in named, len(words ^ _words(entry.url))))
        inits = list(dict.fromkeys(entry.init for entry in entries))
        videos = [init for init in inits if fragment.tracks & init.video_tracks]
        may_be_sound = len(videos) < len(inits) and not fragment.is_surely_video
        return Candidates({init: init in named for init in videos[:_MOST_TRIED]}, may_be_sound)

    def _nearest(self, url: str, fragment: Fragment) -> list[_Entry]:
        folder = _path(url)
        for _ in range(_FOLDERS_SEARCHED if fragment.tracks else 0):
            folder = _folder(folder)
            entries = self._folders.get(folder, [])
            if fitting := [entry for entry in entries if fragment.tracks <= entry.init.tracks]:
                return fitting
        return []


def _is_named_for(init_url: str, fragment_url: str) -> bool:
    """As `init-720.mp4` is for `720-1.m4s` and `720/1.m4s`, and `init.mp4` for its own folder."""
    folder, _, name = _path(init_url).rpartition("/")
    rest = _path(fragment_url)[len(folder) + 1 :]
    marks = _words(_NEUTRAL_WORD.sub(" ", name.lower()))
    if not marks:
        return "/" not in rest
    stem = rest.rsplit(".", 1)[0]
    # FFmpeg joins two numbers: `v12.m4s` is the third fragment after `init_1.mp4`.
    first_digit = re.findall(r"[0-9]", stem)[:1]
    return name == rest or marks <= {*_words(stem), *first_digit}


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text[:_COMPARED_CHARACTERS].lower()))


def _path(url: str) -> str:
    return url.partition("?")[0]


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _size(entries: list[_Entry]) -> int:
    return sum(len(entry.url) + len(entry.init.data) + _ENTRY_BYTES for entry in entries)
