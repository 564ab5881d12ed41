"""``ctapipe-match-gnn``"""

from ctapipe.core import Provenance, traits
from traitlets import CUnicode

from ..config.checking import MATCHING
from ..config.reading import to_config
from ..core.files import check_output, find_files
from ..errors import InputError
from .base import GNNTool


class MatchGNNTool(GNNTool):
    """Measure how observed runs differ from the simulations, and write that as a night file."""

    name = "ctapipe-match-gnn"
    description = __doc__
    job = MATCHING
    examples = """
    ctapipe-match-gnn --model model.safetensors --observed run.h5 --background proton.h5 \\
        --output night.yaml --light 0.9
    """

    model_path = traits.Path(None, allow_none=True, help="The model, from ctapipe-train-gnn.").tag(
        config=True
    )
    observed = traits.List(CUnicode(), help="The runs: files, folders or patterns.").tag(
        config=True
    )
    background = traits.List(CUnicode(), help="Simulated protons, likewise.").tag(config=True)
    output_path = traits.Path(None, allow_none=True, help="The night file to write.").tag(
        config=True
    )
    light = traits.Float(
        None,
        allow_none=True,
        help="The telescopes' mean light over the simulations', as from muon rings. "
        "With --reference, that of the reference run.",
    ).tag(config=True)
    reference = traits.List(
        CUnicode(), help="A run at the same zenith angle, against whose rate the light is measured."
    ).tag(config=True)
    monitoring = traits.List(CUnicode(), help="The runs' monitoring files.").tag(config=True)
    allowed_tels = traits.Set(
        traits.CInt(), help="Measure these telescopes, in place of those that the model picks."
    ).tag(config=True)

    aliases = {
        ("m", "model"): "MatchGNNTool.model_path",
        "observed": "MatchGNNTool.observed",
        "background": "MatchGNNTool.background",
        ("o", "output"): "MatchGNNTool.output_path",
        "light": "MatchGNNTool.light",
        "reference": "MatchGNNTool.reference",
        "monitoring": "MatchGNNTool.monitoring",
        ("t", "allowed-tels"): "MatchGNNTool.allowed_tels",
    }

    def prepare(self) -> None:
        if None in (self.model_path, self.output_path) or not (self.observed and self.background):
            raise InputError("Give --model, --observed, --background and --output.")
        given = self.observed, self.background, self.reference, self.monitoring
        self.inputs = [self.model_path, *(path for each in given for path in find_files(each))]
        check_output(self.output_path, self.inputs, self.overwrite)

    def work(self) -> None:
        from ..matching import describe_night, match_night

        for path in self.inputs:
            Provenance().add_input_file(path, role="Matching input", add_meta=False)
        names = ("light", "reference", "overwrite", "allowed_tels", "monitoring")
        night = match_night(
            self.model_path,
            self.observed,
            self.background,
            self.output_path,
            config=to_config(self.config, MATCHING),
            **{name: getattr(self, name) for name in names},
        )
        Provenance().add_output_file(self.output_path, role="night", add_meta=False)
        self.report(f"{describe_night(night)}\nWrote {self.output_path}")


main = MatchGNNTool.main

if __name__ == "__main__":
    main()
