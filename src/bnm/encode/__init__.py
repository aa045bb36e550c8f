"""Text, pictures and mixed tables to vectors. Sees no labels, and imports heavy libraries at first use."""

from bnm.encode.describe import describe_rows
from bnm.encode.encoder import Encoded, Encoder, fit_encoder, restore_encoder, with_weights
from bnm.encode.options import ROLES, EncodeOptions
from bnm.encode.roles import ColumnUse

__all__ = [
    "ROLES",
    "ColumnUse",
    "EncodeOptions",
    "Encoded",
    "Encoder",
    "describe_rows",
    "fit_encoder",
    "restore_encoder",
    "with_weights",
]
