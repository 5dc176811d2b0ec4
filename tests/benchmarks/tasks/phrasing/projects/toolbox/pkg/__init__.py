from pkg.base import Base, Null
from pkg.delays import fixed

__all__ = [
    "Base",
    "Null",
    "fixed",
]
