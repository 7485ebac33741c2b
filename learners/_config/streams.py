"""Separate random streams, so that cells which share a seed draw alike, however much randomness each consumes."""

import hashlib


def stream_seed(*names: object) -> int:
    """A 63-bit seed that depends on every name, such as (seed, "episodes", step)."""
    return int.from_bytes(hashlib.sha256(repr(names).encode()).digest()[:8], "big") >> 1
