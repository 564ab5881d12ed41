"""ctapipe-gnn-demo"""

from ctapipe.core import traits

from ..core.files import check_output
from .base import GNNTool


class DemoTool(GNNTool):
    """Train a graph network and boosted trees on showers shipped with the package, and compare."""

    name = "ctapipe-gnn-demo"
    description = __doc__
    examples = """
    ctapipe-gnn-demo
    ctapipe-gnn-demo --output quick --events 300 --max-time 10
    """

    output_path = traits.Path(
        default_value="gnn-demo",
        file_ok=False,
        help="Folder for the training files, the model, the scored files and the ROC plot.",
    ).tag(config=True)
    n_events = traits.Int(
        2600, min=100, help="Triggered events of each primary to train on, and as many to test on."
    ).tag(config=True)
    max_time = traits.Float(
        90.0, min=1.0, help="Seconds for training the network, with building its graphs."
    ).tag(config=True)

    aliases = {
        ("o", "output"): "DemoTool.output_path",
        "events": "DemoTool.n_events",
        "max-time": "DemoTool.max_time",
    }

    def prepare(self) -> None:
        from ..demo.comparison import OUTPUTS  # loads torch, which --help does not need

        for name in OUTPUTS:
            check_output(self.output_path / name, [], self.overwrite)

    def work(self) -> None:
        from ..demo.comparison import OUTPUTS, run_demo

        result = run_demo(
            self.output_path, self.n_events, self.max_time, lambda step: print(step, flush=True)
        )
        print(
            f"\nOn the same stereo events, {result.n_gammas} gammas and {result.n_protons} protons:"
        )
        for prefix, curve in result.curves.items():
            print(f"  {prefix}  AUROC {curve.area():.4f}")
        print(
            "These figures come from a small sample of our shower library, with simplified\n"
            "telescopes. They are not the performance of an instrument.\n"
            f"\nIn {self.output_path}: {', '.join(OUTPUTS)}"
        )


main = DemoTool.main

if __name__ == "__main__":
    main()
