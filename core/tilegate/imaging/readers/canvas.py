"""Compositing an animation's frames from the partial frames (patches) that GIF and APNG store.

Pillow differs from browsers on restoring the previous frame and on clearing to transparent.
"""

from enum import Enum, auto

from PIL import Image

from tilegate.imaging.frames import Size


class Disposal(Enum):
    """What becomes of a patch's area before the next is drawn."""

    KEEP = auto()
    CLEAR = auto()
    RESTORE = auto()


class Canvas:
    def __init__(self, size: Size) -> None:
        self._size = size
        self._image: Image.Image | None = None
        self._undo: tuple[Image.Image | int, tuple[int, int, int, int]] | None = None

    def draw(
        self, patch: Image.Image, at: tuple[int, int], blend: bool, disposal: Disposal
    ) -> Image.Image:
        """The canvas with an RGB or RGBA patch on it, valid until the next call."""
        box = (*at, at[0] + patch.width, at[1] + patch.height)
        fills = box == (0, 0, *self._size)
        replaces = not blend or patch.mode == "RGB"
        if fills and (self._image is None or replaces) and disposal is not Disposal.RESTORE:
            self._image = patch
        else:
            canvas = self._disposed()
            if disposal is Disposal.RESTORE:
                self._undo = canvas.crop(box), box
            if replaces:
                canvas.paste(patch, box)
            else:
                canvas.alpha_composite(patch, at)
            self._image = canvas
        if disposal is not Disposal.RESTORE:
            self._undo = (0, box) if disposal is Disposal.CLEAR else None
        return self._image

    def _disposed(self) -> Image.Image:
        canvas = self._image or Image.new("RGBA", self._size)
        if canvas.mode != "RGBA":
            canvas = canvas.convert("RGBA")
        if self._undo:
            canvas.paste(*self._undo)
        return canvas
