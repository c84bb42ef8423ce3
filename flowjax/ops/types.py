"""Array shapes that many signatures share."""

from jaxtyping import Array, Float

FeatureMap = Float[Array, "batch _height _width _channels"]
Kernel = Float[Array, "rows columns inputs outputs"]
