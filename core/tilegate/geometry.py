"""How a picture is scaled and cut into tiles."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from tilegate.contract import Array
from tilegate.files.settings import Settings


class Geometry(Settings):
    grid: PositiveInt = 4
    side: PositiveInt = 56
    """The side of one tile, in pixels."""
    resample: Literal["bilinear", "bicubic"] = "bilinear"
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    """None squashes the whole picture into the square. A fraction keeps the centre square of that
    share of the shorter edge, as some imported classifiers expect."""

    @property
    def size(self) -> int:
        """The side of the whole scaled picture."""
        return self.grid * self.side

    def split(self, pictures: Array) -> Array:
        """`(views, size, size, 3)` to `(views, tiles, side, side, 3)`, row by row."""
        grid, side = self.grid, self.side
        rows = pictures.reshape(-1, grid, side, grid, side, 3)
        return rows.swapaxes(2, 3).reshape(-1, grid * grid, side, side, 3)
