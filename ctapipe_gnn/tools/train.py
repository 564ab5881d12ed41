"""``ctapipe-train-gnn``"""

from ctapipe.calib import CameraCalibrator
from ctapipe.core import Provenance, traits
from ctapipe.instrument import SoftwareTrigger
from ctapipe.io import EventSource
from traitlets import CUnicode

from ..config.checking import TRAINING
from ..config.settings import SECTIONS, TelescopeCuts
from ..core.files import check_output, curves_path
from ..errors import InputError
from ..trainer import GNNTrainer, describe_selection
from .base import GNNTool


class TrainGNNTool(GNNTool):
    """Train a graph network on simulated gammas and background."""

    name = "ctapipe-train-gnn"
    description = __doc__
    job = TRAINING
    examples = """
    ctapipe-train-gnn --signal gammas/ --background 'protons/*.h5' --output model.safetensors
    """

    signal = traits.List(CUnicode(), help="Gamma files, folders or patterns.").tag(config=True)
    background = traits.List(CUnicode(), help="The same for the background.").tag(config=True)
    output_path = traits.Path(default_value=None, allow_none=True, help="The model to write.").tag(
        config=True
    )

    aliases = {
        "signal": "TrainGNNTool.signal",
        "background": "TrainGNNTool.background",
        ("o", "output"): "TrainGNNTool.output_path",
        "architecture": "GNNTrainer.architecture",
        "task": "GNNTrainer.tasks",
        ("t", "allowed-tels"): "GNNTrainer.allowed_tels",
        "from": "GNNTrainer.start_from",
        "night": "GNNTrainer.night",
        "logger": "GNNTrainer.loggers",
        "store": "GNNTrainer.store",
        "max-epochs": "TrainingSettings.max_epochs",
        "max-time": "TrainingSettings.max_time",
        "seed": "TrainingSettings.seed",
        "devices": "TrainingSettings.devices",
        "nodes": "TrainingSettings.nodes",
    }
    flags = {
        "mono": ({"GNNTrainer": {"mono": True}}, GNNTrainer.mono.help),
        "allow-mismatch": (
            {"GNNTrainer": {"allow_mismatch": True}},
            GNNTrainer.allow_mismatch.help,
        ),
    }
    classes = [
        GNNTrainer,
        TelescopeCuts,
        *SECTIONS,
        CameraCalibrator,
        SoftwareTrigger,
        *traits.classes_with_traits(EventSource),
    ]

    def prepare(self) -> None:
        if self.output_path is None:
            raise InputError("Give the model's file name with --output.")
        self.trainer = GNNTrainer(parent=self)
        self.trainer.verbose &= not self.quiet
        self.inputs = self.trainer.find_inputs(self.signal, self.background)
        check_output(self.output_path, [*self.inputs, *self.trainer.other_inputs], self.overwrite)

    def work(self) -> None:
        for path, is_signal in self.inputs.items():
            role = "signal" if is_signal else "background"
            Provenance().add_input_file(path, role=role, add_meta=False)
        for path in self.trainer.other_inputs:
            Provenance().add_input_file(path, role="parent or night", add_meta=False)
        model = self.trainer(self.signal, self.background, self.output_path)
        if model is None:
            return
        Provenance().add_output_file(self.output_path, role="GNN model", add_meta=False)
        Provenance().add_output_file(curves_path(self.output_path), role="curves", add_meta=False)
        test = model.record["test"]
        lines = [
            *describe_selection(model),
            f"Wrote {self.output_path}, with the weights of epoch {model.record['best_epoch']}",
        ]
        if "auroc" in test:
            lines.append(f"Test AUROC: {test['auroc']:.4f}")
        elif "particle_type" in model.tasks:
            lines.append("No test AUROC: too few showers for a test set")
        for task, unit in (("energy", ""), ("direction", " deg")):
            if task in model.tasks and (resolution := test.get(f"{task}_resolution")):
                lines.append(f"Test {task} resolution (68 %): {resolution:.3f}{unit}")
        self.report("\n".join(lines))


def main() -> None:
    TrainGNNTool.main()


if __name__ == "__main__":
    main()
