"""``ctapipe-gnn-info``"""

import json

from ctapipe.core import traits

from ..errors import InputError
from .base import GNNTool


class GNNInfoTool(GNNTool):
    """Print what a model is, and what it was trained on."""

    name = "ctapipe-gnn-info"
    description = __doc__
    examples = "ctapipe-gnn-info model.safetensors --json"

    model_path = traits.Path(None, allow_none=True, help="The model.").tag(config=True)
    as_json = traits.Bool(False, help="Print all of it, as JSON.").tag(config=True)

    aliases = {("m", "model"): "GNNInfoTool.model_path"}
    flags = {"json": ({"GNNInfoTool": {"as_json": True}}, as_json.help)}

    def setup(self) -> None:
        if self.model_path is None and self.extra_args:
            self.model_path = self.extra_args.pop(0)
        super().setup()

    def prepare(self) -> None:
        if self.model_path is None:
            raise InputError("Give the model's file.")

    def work(self) -> None:
        from ..describing import describe, full_text
        from ..model_file import load_model

        model = load_model(self.model_path)
        # The round trip turns NaN into null, which JSON has.
        values = json.loads(json.dumps(describe(model)), parse_constant=lambda _: None)
        print(json.dumps(values, indent=1) if self.as_json else full_text(model))

    def write_provenance(self) -> None:
        """Nothing is made, so nothing is left in the working folder."""


main = GNNInfoTool.main

if __name__ == "__main__":
    main()
