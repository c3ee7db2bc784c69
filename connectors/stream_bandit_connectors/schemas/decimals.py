"""Decimals, which Avro and Protobuf write alike."""

from decimal import Decimal

_MOST_BYTES = 256  # the time to convert grows with the square of the length


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    if len(unscaled) > _MOST_BYTES:
        raise ValueError(f"a decimal is past the limit of {_MOST_BYTES} bytes")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")
