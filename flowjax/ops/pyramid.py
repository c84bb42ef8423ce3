"""Pyramids of feature maps."""

from jaxtyping import Array, Float


def halve(
    x: Float[Array, "*batch height width channels"],
) -> Float[Array, "*batch height//2 width//2 channels"]:
    """Averages 2x2 blocks. An odd last row or column is dropped."""
    *batch, height, width, channels = x.shape
    even = x[..., : height // 2 * 2, : width // 2 * 2, :]
    return even.reshape(*batch, height // 2, 2, width // 2, 2, channels).sum((-4, -2)) / 4


def mean_pyramid(
    x: Float[Array, "*batch height width channels"], levels: int
) -> list[Float[Array, "*batch _height _width channels"]]:
    """`x` and its repeated halvings. Levels of a tiny map may be empty."""
    pyramid = [x]
    while len(pyramid) < levels:
        pyramid.append(halve(pyramid[-1]))
    return pyramid
