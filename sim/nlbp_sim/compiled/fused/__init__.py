"""A whole epoch of a narrow network on text, as one loop that is compiled for its shape.

It learns the general loop's bits. It is quicker because every size is a constant, and every number
has only the bits that it needs, so that a vector holds 16 or 32 of them.
"""

from .epochs import FusedEpochs

__all__ = ["FusedEpochs"]
