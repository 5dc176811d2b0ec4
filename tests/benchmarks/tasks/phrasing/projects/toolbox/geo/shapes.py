"""Shapes."""

import json
import math
from dataclasses import dataclass

__all__ = ["Circle", "parse"]

_TURN = 2 * math.pi


# A round thing.
@dataclass
class Circle:
    radius: float

    def length(self):
        return _TURN * self.radius


def parse(source):
    """We parse a radius."""
    print("parsing", source)
    radius = json.loads(source)
    print("parsed")
    return Circle(radius)
