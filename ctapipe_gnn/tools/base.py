"""What all tools share: strict configuration, and one message in place of a traceback."""

import difflib
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from ctapipe.core import Component, Provenance, Tool, ToolConfigurationError
from traitlets.config import Config, Configurable

from .. import __version__
from ..errors import InputError, MismatchWarning


class _Loader(yaml.SafeLoader):
    """YAML in which ``1e-3`` is a number."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


class GNNTool(Tool):
    """A ctapipe Tool whose subclasses do their work in `prepare` and `work`."""

    def prepare(self) -> None:
        """Check the options. An `InputError` ends the tool with exit code 2."""

    def work(self) -> None:
        """Do the job. An `InputError` ends the tool with exit code 1."""
        raise NotImplementedError

    def setup(self) -> None:
        _check_names(self.config)
        try:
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

    def run(self, argv: list[str] | None = None, raises: bool = False) -> None:
        try:
            super().run(argv, raises)
        finally:
            self.log.disabled = False

    @classmethod
    def main(cls) -> None:
        """Run as a program. The batch system's SIGTERM cleans up like Ctrl-C."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        cls().run()

    @property
    def version_string(self) -> str:
        return f"{super().version_string}, ctapipe_gnn {__version__}"

    def parse_command_line(self, argv: list[str] | None = None) -> None:
        super().parse_command_line(argv)
        if self.extra_args:
            raise ToolConfigurationError(
                f"Unexpected argument '{self.extra_args[0]}'. Repeat the option for each value, "
                "and put patterns in quotes."
            )
        for argument in self.argv:
            name = argument.partition("=")[0]
            if name.startswith("--") and "." not in name:
                _check_name("option", name, self._option_names())

    def _option_names(self) -> list[str]:
        keys = [*self.aliases, *self.flags, "help", "help-all", "version"]
        return [f"--{name}" for key in keys for name in (key if isinstance(key, tuple) else [key])]

    def load_config_file(self, path: str | Path) -> None:  # type: ignore[override]
        if Path(path).suffix not in (".yaml", ".yml"):
            super().load_config_file(path)
            return
        self.update_config(Config(yaml.load(Path(path).read_bytes(), _Loader) or {}))
        Provenance().add_input_file(path, role="Tool Configuration", add_meta=False)

    @contextmanager
    def _warnings_logged(self) -> Iterator[None]:
        with warnings.catch_warnings():
            warnings.simplefilter("always", MismatchWarning)
            warnings.showwarning = lambda message, *_, **__: self.log.warning("%s", message)
            yield


def _check_names(config: Config) -> None:
    """traitlets skips sections and options that it does not know; a user must hear of them."""
    import ctapipe.calib  # noqa: F401  (its Components are valid sections)
    import ctapipe.image  # noqa: F401

    classes: dict[str, list[Any]] = {}
    for cls in _subclasses(Configurable):
        classes.setdefault(cls.__name__, []).append(cls)
    for section, options in config.items():
        _check_name("configuration section", section, list(classes))
        if not isinstance(options, dict):
            raise ToolConfigurationError(f"The section '{section}' must hold 'option: value'.")
        known = [
            name
            for cls in classes[section]
            for each in ([cls, *_subclasses(cls)] if issubclass(cls, Component) else [cls])
            for name in each.class_trait_names(config=True)
        ]
        for name, value in options.items():
            if isinstance(value, Config) and name[0].isupper():
                _check_names(Config({name: value}))
            else:
                _check_name(f"{section} option", name, known)


def _check_name(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(str(name), known, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else "--help-all lists them."
        raise ToolConfigurationError(f"Unknown {kind} '{name}'. {hint}")


def _subclasses(cls: type) -> Iterator[Any]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
