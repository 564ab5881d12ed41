"""lstchain's DL1 files, which hold the archive of LST-1."""

from .reader import LstchainReader

READER = LstchainReader
