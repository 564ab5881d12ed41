"""``ctapipe-apply-gnn``"""

from collections import Counter
from pathlib import Path
from typing import Any

from ctapipe.calib import CameraCalibrator
from ctapipe.core import Provenance, traits
from ctapipe.instrument import SoftwareTrigger
from ctapipe.io import EventSource
from ctapipe.utils import EventTypeFilter
from tqdm import tqdm
from traitlets import CUnicode

from ..config.checking import APPLYING
from ..config.reading import to_config
from ..config.settings import PRECISIONS
from ..core.files import check_output, find_files
from ..errors import InputError
from .base import GNNTool


class ApplyGNNTool(GNNTool):
    """Score DL1 or raw files with a trained graph network, and write DL2."""

    name = "ctapipe-apply-gnn"
    description = __doc__
    job = APPLYING
    examples = """
    ctapipe-apply-gnn --model model.safetensors --input run.dl1.h5 --output run.dl2.h5
    ctapipe-apply-gnn --model model.safetensors --input dl1/ --output-dir dl2/
    """

    model_path = traits.List(
        CUnicode(), help="The model, from ctapipe-train-gnn; or several, each with its prefix."
    ).tag(config=True)
    inputs = traits.List(CUnicode(), help="Files, folders or patterns.").tag(config=True)
    output_path = traits.Path(
        default_value=None, allow_none=True, help="The DL2 file for a single input."
    ).tag(config=True)
    output_dir = traits.Path(
        default_value=None,
        allow_none=True,
        file_ok=False,
        help="The folder for many inputs' DL2 files. Finished ones are skipped.",
    ).tag(config=True)
    prefix = traits.List(CUnicode(), ["GNN"], help="Name of each model's results in DL2.").tag(
        config=True
    )
    night = traits.Path(
        None, allow_none=True, help="From ctapipe-match-gnn: turn simulations into that night."
    ).tag(config=True)
    write_images = traits.Bool(True, help="Keep the camera images in the output.").tag(config=True)
    output_format = traits.Enum(
        ["ctapipe", "lstchain"], default_value="ctapipe", help="'lstchain' needs lstchain's DL1."
    ).tag(config=True)
    allow_mismatch = traits.Bool(
        False, help="Score events outside what the model was trained for, and mark them."
    ).tag(config=True)
    monitoring = traits.List(
        CUnicode(), help="ctapipe's monitoring files: the drive log; for raw data, the calibration."
    ).tag(config=True)
    allowed_tels = traits.Set(
        traits.CInt(), help="Score these telescopes, in place of those that the model picks."
    ).tag(config=True)
    chunk_size = traits.Int(
        None, allow_none=True, min=1, help="Events read at a time; by their pixels if unset."
    ).tag(config=True)
    device = traits.Enum(
        ["auto", "cpu", "cuda"], default_value="auto", help="'auto' uses a GPU if there is one."
    ).tag(config=True)
    precision = traits.Enum(
        PRECISIONS, default_value="float32", help="bfloat16 is faster, and changes scores a little."
    ).tag(config=True)
    n_jobs = traits.Int(
        None, allow_none=True, min=1, help="Files scored at a time; by the cores given if unset."
    ).tag(config=True)
    scheduler = traits.Unicode(
        "", help="Address of a Dask scheduler whose workers score the files."
    ).tag(config=True)

    aliases = {
        ("m", "model"): "ApplyGNNTool.model_path",
        ("i", "input"): "ApplyGNNTool.inputs",
        ("o", "output"): "ApplyGNNTool.output_path",
        "output-dir": "ApplyGNNTool.output_dir",
        "output-format": "ApplyGNNTool.output_format",
        "monitoring": "ApplyGNNTool.monitoring",
        "prefix": "ApplyGNNTool.prefix",
        "night": "ApplyGNNTool.night",
        ("t", "allowed-tels"): "ApplyGNNTool.allowed_tels",
        "chunk-size": "ApplyGNNTool.chunk_size",
        "device": "ApplyGNNTool.device",
        "precision": "ApplyGNNTool.precision",
        "n-jobs": "ApplyGNNTool.n_jobs",
        "scheduler": "ApplyGNNTool.scheduler",
    }
    flags = {
        "no-images": ({"ApplyGNNTool": {"write_images": False}}, "Leave the camera images out."),
        "allow-mismatch": ({"ApplyGNNTool": {"allow_mismatch": True}}, allow_mismatch.help),
    }
    classes = [
        CameraCalibrator,
        SoftwareTrigger,
        EventTypeFilter,
        *traits.classes_with_traits(EventSource),
    ]

    def prepare(self) -> None:
        if not self.model_path or not self.inputs:
            raise InputError("Give a model with --model, and the events with --input.")
        if (self.output_path is None) == (self.output_dir is None):
            raise InputError("Give either --output for one input, or --output-dir for many.")
        self.models = [Path(path).expanduser() for path in self.model_path]
        self.files = find_files(self.inputs)
        self.monitoring_files = [path.absolute() for path in find_files(self.monitoring)]
        if self.output_path is not None and self.output_path.is_dir():
            self.output_dir, self.output_path = self.output_path, None
        if self.output_path is None:
            return
        if len(self.files) > 1 or self.scheduler:
            raise InputError("Many inputs, and a scheduler, need a folder: give --output-dir.")
        check_output(
            self.output_path, [*self.files, *self.monitoring_files, *self.models], self.overwrite
        )

    def work(self) -> None:
        names = ("prefix", "write_images", "overwrite", "allowed_tels", "chunk_size", "device")
        options: dict[str, Any] = {name: getattr(self, name) for name in names}
        options.update(
            {n: getattr(self, n) for n in ("precision", "output_format", "allow_mismatch", "night")}
        )
        options["config"] = to_config(self.config, APPLYING, monitoring=self.monitoring_files)
        for path in self.monitoring_files:
            Provenance().add_input_file(path, role="monitoring", add_meta=False)
        for path in self.models:
            Provenance().add_input_file(path, role="GNN model", add_meta=False)
        if self.night is not None:
            Provenance().add_input_file(self.night, role="night", add_meta=False)
        if self.output_dir is not None:
            self._apply_many(options)
            return
        from ..applying import apply_file

        n_events, n_scored = apply_file(self.models, self.files[0], self.output_path, **options)
        _record(self.files[0], self.output_path)
        self.report(f"Wrote {self.output_path}: {n_scored} of {n_events} events scored")

    def _apply_many(self, options: dict[str, Any]) -> None:
        from ..inference.production import apply_files

        outcomes = apply_files(
            self.models, self.files, self.output_dir, self.n_jobs, self.scheduler, **options
        )
        counts: Counter[str] = Counter()
        failed = []
        for outcome in tqdm(outcomes, total=len(self.files), unit="file", disable=None):
            counts[outcome.status] += 1
            for message in outcome.messages:
                (self.log.error if outcome.status == "failed" else self.log.warning)("%s", message)
            if outcome.status == "failed":
                failed.append(str(outcome.input))
            elif outcome.status == "written":
                _record(outcome.input, outcome.output)
        self.report(", ".join(f"{counts[s]} {s}" for s in ("written", "skipped", "failed")))
        if failed:
            raise InputError("These inputs failed, as told above: " + ", ".join(sorted(failed)))


def _record(input: Path, output: Path) -> None:
    Provenance().add_input_file(input, role="events", add_meta=False)
    Provenance().add_output_file(output, role="DL2", add_meta=False)


main = ApplyGNNTool.main

if __name__ == "__main__":
    main()
