from .check import Check as Check
