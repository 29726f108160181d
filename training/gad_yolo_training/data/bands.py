"""The paper's bands of object size (equation 28) and of image density (equation 29)."""

SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 10**10)}
"""Box areas in source pixels, from the first figure up to, but without, the second."""
DENSITIES = ("sparse", "moderate", "dense")


def density(objects: int) -> str:
    return DENSITIES[(objects > 25) + (objects > 48)]
