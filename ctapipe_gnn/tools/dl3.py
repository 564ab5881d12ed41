"""``ctapipe-gnn-dl3``"""

from ctapipe.core import Provenance, traits
from traitlets import CFloat, CUnicode

from ..core.files import find_files
from ..errors import InputError
from .base import GNNTool


class GNNDL3Tool(GNNTool):
    """Turn DL2 of observed runs into DL3, with cuts and IRFs from ctapipe's tools."""

    name = "ctapipe-gnn-dl3"
    description = __doc__
    examples = """
    ctapipe-gnn-dl3 --input dl2/ --cuts cuts.fits --irf irf.fits --zenith 20 --output-dir dl3/

    ctapipe-gnn-dl3 --event-types 4 --input gamma.dl2.h5 --output-dir types/
    """

    inputs = traits.List(CUnicode(), help="DL2 files, folders or patterns.").tag(config=True)
    output_dir = traits.Path(
        None, allow_none=True, file_ok=False, help="The folder to write to."
    ).tag(config=True)
    cuts = traits.List(
        CUnicode(), help="From ctapipe-optimize-event-selection, for each pointing."
    ).tag(config=True)
    irfs = traits.List(CUnicode(), help="From ctapipe-compute-irf, for each pointing.").tag(
        config=True
    )
    zeniths_deg = traits.List(CFloat(), help="The zenith angle of each pointing.").tag(config=True)
    energy_prefix = traits.Unicode(
        None, allow_none=True, help="The energy, if the cuts do not tell it."
    ).tag(config=True)
    geometry_prefix = traits.Unicode(None, allow_none=True, help="The direction, likewise.").tag(
        config=True
    )
    dead_time_s = traits.Float(
        None, allow_none=True, min=0, help="After each trigger; by default from the gaps."
    ).tag(config=True)
    target = traits.Unicode("", help="The source's name.").tag(config=True)
    event_types = traits.Int(
        0, help="In place of DL3, write the configurations of this many event types, from gammas."
    ).tag(config=True)
    prefix = traits.Unicode("GNN", help="The network whose event types are wanted.").tag(
        config=True
    )

    aliases = {
        ("i", "input"): "GNNDL3Tool.inputs",
        ("o", "output-dir"): "GNNDL3Tool.output_dir",
        "cuts": "GNNDL3Tool.cuts",
        "irf": "GNNDL3Tool.irfs",
        "zenith": "GNNDL3Tool.zeniths_deg",
        "energy-prefix": "GNNDL3Tool.energy_prefix",
        "geometry-prefix": "GNNDL3Tool.geometry_prefix",
        "dead-time": "GNNDL3Tool.dead_time_s",
        "target": "GNNDL3Tool.target",
        "event-types": "GNNDL3Tool.event_types",
        "prefix": "GNNDL3Tool.prefix",
    }

    def prepare(self) -> None:
        if not self.inputs or self.output_dir is None:
            raise InputError("Give --input and --output-dir.")
        if self.event_types and (self.cuts or self.irfs):
            raise InputError(
                "Each event type needs cuts and IRFs of its own. Write their configurations with "
                "--event-types alone, from simulated gammas."
            )
        if self.prefix != "GNN" and not self.event_types:
            raise InputError("The cuts file names the classifier. Leave --prefix out.")
        self.files = find_files(self.inputs)

    def work(self) -> None:
        from ..dl3 import write_dl3
        from ..dl3.event_types import write_event_types

        if self.event_types:
            options = self.event_types, self.output_dir, self.prefix, self.overwrite
            written = write_event_types(self.files, *options)
        else:
            names = (
                "zeniths_deg",
                "energy_prefix",
                "geometry_prefix",
                "dead_time_s",
                "target",
                "overwrite",
            )
            given = {name: getattr(self, name) for name in names}
            written = write_dl3(self.files, self.output_dir, self.cuts, self.irfs, **given)
        for path in [*self.files, *self.cuts, *self.irfs]:
            Provenance().add_input_file(path, role="DL3 input", add_meta=False)
        for path in written:
            Provenance().add_output_file(path, role="DL3", add_meta=False)
        self.report(f"Wrote {len(written)} file(s) to {self.output_dir}")


main = GNNDL3Tool.main

if __name__ == "__main__":
    main()
