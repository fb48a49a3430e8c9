"""The data generator."""

from .simulating import simulate

__all__ = ["simulate"]
