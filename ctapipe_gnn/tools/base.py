"""What all tools share: strict configuration, and one message in place of a traceback."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctapipe.core import Provenance, Tool, ToolConfigurationError

from .. import __version__
from ..config.checking import Job, check_config, check_name
from ..config.reading import read_config
from ..core.process import take_over_process
from ..errors import InputError, MismatchWarning


class GNNTool(Tool):
    """A ctapipe Tool whose subclasses do their work in `prepare` and `work`."""

    #: None for a tool that takes no section but its own
    job: Job | None = None

    def prepare(self) -> None:
        """Check the options. An `InputError` ends the tool with exit code 2."""

    def work(self) -> None:
        """Do the job. An `InputError` ends the tool with exit code 1."""
        raise NotImplementedError

    def setup(self) -> None:
        try:
            check_config(self.config, self.job or Job(self.name, ()))
            self._check_arguments()
            self.prepare()
        except (InputError, OSError) as error:
            raise ToolConfigurationError(str(error)) from error

    def start(self) -> None:
        if self.show_config:
            super().start()
            return
        try:
            with self._warnings_logged():
                self.work()
        except (InputError, OSError) as error:
            self.log.error("%s", error)
            self.log.debug("Raised here:", exc_info=True)
            self.log.disabled = True  # ctapipe would follow the message with one of its own
            sys.exit(1)

    def finish(self) -> None:
        pass

    def report(self, text: str) -> None:
        """Tell the result, whatever the log level."""
        if not self.quiet:
            print(text)

    def run(self, argv: list[str] | None = None, raises: bool = False) -> None:
        try:
            super().run(argv, raises)
        finally:
            self.log.disabled = False

    @classmethod
    def main(cls) -> None:
        """Run as a program."""
        take_over_process()
        cls().run()

    def write_provenance(self) -> None:
        try:
            super().write_provenance()
        except OSError as error:  # the work is done all the same
            self.log.warning("No provenance log (%s). Give its place as --provenance-log.", error)

    @property
    def version_string(self) -> str:
        return f"{super().version_string}, ctapipe_gnn {__version__}"

    def _check_arguments(self) -> None:
        if self.extra_args:
            raise InputError(
                f"Unexpected argument '{self.extra_args[0]}'. Repeat the option for each value, "
                "and put patterns in quotes."
            )
        for argument in self.argv:
            name = argument.partition("=")[0]
            if name.startswith("--") and "." not in name:
                check_name("option", name, self._option_names())

    def _option_names(self) -> list[str]:
        keys = [*self.aliases, *self.flags, "help", "help-all", "version"]
        return [f"--{name}" for key in keys for name in (key if isinstance(key, tuple) else [key])]

    def load_config_file(self, path: str | Path) -> None:  # type: ignore[override]
        if Path(path).suffix == ".py":
            super().load_config_file(path)
            return
        try:
            self.update_config(read_config(path))
        except (InputError, OSError) as error:
            raise ToolConfigurationError(str(error)) from error
        Provenance().add_input_file(path, role="Tool Configuration", add_meta=False)

    @contextmanager
    def _warnings_logged(self) -> Iterator[None]:
        with warnings.catch_warnings():
            warnings.simplefilter("always", MismatchWarning)
            warnings.showwarning = lambda message, *_, **__: self.log.warning("%s", message)
            yield
