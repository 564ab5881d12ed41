"""``ctapipe-evaluate-gnn``: compare the reconstructors in DL2 files, on one page."""

from dataclasses import fields

from ctapipe.core import Provenance, traits

from ..core.files import check_output, find_files
from ..errors import InputError
from ..evaluation.options import Options
from .base import GNNTool

_FALLBACK = "Where DL1 parameters stand in for a GNN's columns:"


class EvaluateGNN(GNNTool):
    """Compare every classifier, energy and direction in DL2 files, on the same events."""

    name = "ctapipe-evaluate-gnn"
    description = __doc__
    examples = """
    ctapipe-evaluate-gnn --signal gamma.dl2.h5 --background proton.dl2.h5 --output report.html

    ctapipe-evaluate-gnn --signal gamma/ --background 'proton/*.h5' --observed run.dl2.h5 \\
        --weighted --output report.html --numbers report.ecsv
    """

    signal = traits.List(
        traits.Unicode(), help="Simulated gammas: DL2 files, folders or patterns."
    ).tag(config=True)
    background = traits.List(
        traits.Unicode(),
        help="Simulated background, likewise. Without it, only energy and direction are judged.",
    ).tag(config=True)
    observed = traits.List(
        traits.Unicode(), help="Observed runs to compare with the simulated protons."
    ).tag(config=True)
    output = traits.Path(None, allow_none=True, help="The HTML page to write.").tag(config=True)
    numbers = traits.Path(
        None,
        allow_none=True,
        help="The .json or .ecsv file of the numbers; by default the page's name, with .json.",
    ).tag(config=True)
    prefixes = traits.List(
        traits.Unicode(), help="The classifiers to compare; by default all in the files."
    ).tag(config=True)
    events_of = traits.Unicode(
        None,
        allow_none=True,
        help="Compare on the events that this classifier scored; those that another left unscored "
        "count as rejected. By default, on the events that all classifiers scored.",
    ).tag(config=True)
    energy_prefix = traits.Unicode(
        None, allow_none=True, help="The energy to bin by; by default the one most events have."
    ).tag(config=True)
    weighted = traits.Bool(
        Options.weighted, help="Weight the events to the Crab and cosmic-ray spectra."
    ).tag(config=True)
    max_local_distance_m = traits.Float(
        Options.max_local_distance_m,
        min=0,
        help="The preselection: the largest distance of an image from the camera centre.",
    ).tag(config=True)
    band_edge_tev = traits.Float(
        Options.band_edge_tev, min=1e-6, help="Where the two energy bands meet."
    ).tag(config=True)
    bins_per_decade = traits.Int(
        Options.bins_per_decade, min=1, max=100, help="Bins of energy or size."
    ).tag(config=True)
    samples = traits.Int(Options.samples, min=2, help="Bootstrap samples.").tag(config=True)
    seed = traits.Int(Options.seed, min=0, help="The seed of the bootstrap.").tag(config=True)
    min_size_pe = traits.Float(
        Options.min_size_pe, min=0, help=f"{_FALLBACK} the size cut of an image."
    ).tag(config=True)
    min_images = traits.Int(
        Options.min_images, min=1, help=f"{_FALLBACK} the images that preselection needs."
    ).tag(config=True)
    tel_ids = traits.List(
        traits.CInt(), help=f"{_FALLBACK} the telescopes that count; by default all."
    ).tag(config=True)
    model = traits.Path(
        None,
        allow_none=True,
        exists=True,
        directory_ok=False,
        help="The model whose graph settings give the node features compared with --observed.",
    ).tag(config=True)
    max_graph_events = traits.Int(
        Options.max_graph_events, min=1, help="Events whose node features are compared."
    ).tag(config=True)

    aliases = {
        "signal": "EvaluateGNN.signal",
        "background": "EvaluateGNN.background",
        "observed": "EvaluateGNN.observed",
        ("o", "output"): "EvaluateGNN.output",
        "numbers": "EvaluateGNN.numbers",
        "prefix": "EvaluateGNN.prefixes",
        "events-of": "EvaluateGNN.events_of",
        "energy-prefix": "EvaluateGNN.energy_prefix",
        "max-local-distance": "EvaluateGNN.max_local_distance_m",
        "tel-id": "EvaluateGNN.tel_ids",
        ("m", "model"): "EvaluateGNN.model",
    }
    flags = {
        "weighted": ({"EvaluateGNN": {"weighted": True}}, weighted.help),
    }

    def prepare(self) -> None:
        if not self.signal or self.output is None:
            raise InputError("Give --signal and --output, and --background to judge classifiers.")
        self.numbers = self.numbers or self.output.with_suffix(".json")
        if self.numbers.suffix not in (".json", ".ecsv") or self.numbers == self.output:
            raise InputError("Give an .html file as --output, and .json or .ecsv as --numbers.")
        self.files = [find_files(each) for each in (self.signal, self.background, self.observed)]
        self.inputs = [*sum(self.files, []), *filter(None, [self.model])]
        for path in self.output, self.numbers:
            check_output(path, self.inputs, self.overwrite)

    def work(self) -> None:
        from ..evaluation.page import write_page
        from ..evaluation.report import evaluate, write_numbers

        for path in self.inputs:
            Provenance().add_input_file(path, role="Evaluation input", add_meta=False)
        options = Options(**{each.name: getattr(self, each.name) for each in fields(Options)})
        signal, background, observed = self.files
        report = evaluate(signal, background, observed, options)
        for note in report.notes:
            self.log.info("%s", note)
        write_page(report, self.output)
        write_numbers(report, self.numbers)
        for path in self.output, self.numbers:
            Provenance().add_output_file(path, role="Evaluation report", add_meta=False)
        for row in report.tables.get("classifiers", ()):
            if row["subset"] == "total":
                print(
                    f"{row['prefix']}, {row['selection']} events: "
                    f"AUROC {row['auroc']:.4f} +- {row['auroc_error']:.4f}"
                )
        print(f"Wrote {self.output} and {self.numbers}")


main = EvaluateGNN.main

if __name__ == "__main__":
    main()
