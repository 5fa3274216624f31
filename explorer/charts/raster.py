"""Paints many rectangles into pixels at once."""

import base64
import io
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from PIL import Image

from explorer.analysis.rows import Ints, Mask

Pixels = npt.NDArray[np.uint8]


class Boxes(NamedTuple):
    """Rectangles in pixels. `right` and `top` are the first pixels outside."""

    left: Ints
    right: Ints
    bottom: Ints
    top: Ints

    def only(self, chosen: Mask | Ints) -> "Boxes":
        return Boxes(*(side[chosen] for side in self))

    def coverage(self, height: int, width: int) -> Ints:
        """How many of them lie on each pixel. The cost does not depend on their areas."""
        stride, cells = width + 1, (height + 1) * (width + 1)
        low, high = self.bottom * stride, self.top * stride
        opening = np.bincount(np.append(low + self.left, high + self.right), minlength=cells)
        closing = np.bincount(np.append(low + self.right, high + self.left), minlength=cells)
        corners = (opening - closing).reshape(height + 1, stride)
        return np.asarray(corners.cumsum(axis=0).cumsum(axis=1)[:height, :width])


def data_url(pixels: Pixels) -> str:
    """Rows of RGBA pixels, from the top down, as a PNG that plotly can show."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
