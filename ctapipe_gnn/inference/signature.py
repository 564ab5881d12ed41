"""Telling whether an output is the result of exactly this job."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from traitlets.config import Config

from ..io.monitoring import monitoring_files
from ..model import Model
from ..nights.night_file import Night

#: A file's start holds its header, with the run and the moment of writing.
_SAMPLE_BYTES = 2**20


def job_signature(
    input: Path,
    config: Config,
    models: Mapping[str, Model],
    write_images: bool,
    output_format: str,
    allowed_tels: Collection[int] | None,
    precision: str,
    allow_mismatch: bool,
    night: Night | None,
) -> str:
    """Of everything that decides an output. Moving the input changes nothing."""
    checksums = {name: model.checksum for name, model in models.items()}, night and night.checksum
    options = checksums, write_images, output_format, precision, allow_mismatch
    sections = {n: v for n, v in config.items() if v and not n.endswith(("Tool", "Application"))}
    described = options, sorted(map(int, allowed_tels or ())), sorted(map(repr, sections.items()))
    digest = hashlib.sha256(repr(described).encode())
    for path in (input, *monitoring_files(config)):
        status = path.stat()
        with path.open("rb") as file:
            digest.update(b"%d %d" % (status.st_size, status.st_mtime) + file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
