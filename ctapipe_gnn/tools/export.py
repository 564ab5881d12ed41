"""``ctapipe-export-gnn``"""

from ctapipe.core import Provenance, traits

from ..core.files import check_output
from ..errors import InputError
from .base import GNNTool


class ExportGNNTool(GNNTool):
    """Export a model's network to ONNX."""

    name = "ctapipe-export-gnn"
    description = __doc__
    examples = "ctapipe-export-gnn --model model.safetensors --output model.onnx"

    model_path = traits.Path(default_value=None, allow_none=True, help="The model.").tag(
        config=True
    )
    output_path = traits.Path(default_value=None, allow_none=True, help="The ONNX file.").tag(
        config=True
    )
    aliases = {
        ("m", "model"): "ExportGNNTool.model_path",
        ("o", "output"): "ExportGNNTool.output_path",
    }

    def prepare(self) -> None:
        if self.model_path is None or self.output_path is None:
            raise InputError("Give the model with --model, and the ONNX file with --output.")
        check_output(self.output_path, [self.model_path], self.overwrite)

    def work(self) -> None:
        from ..export import export_onnx
        from ..model_file import load_model

        export_onnx(load_model(self.model_path), self.output_path)
        Provenance().add_input_file(self.model_path, role="GNN model", add_meta=False)
        Provenance().add_output_file(self.output_path, role="ONNX network", add_meta=False)
        self.report(f"Wrote {self.output_path}")


main = ExportGNNTool.main

if __name__ == "__main__":
    main()
