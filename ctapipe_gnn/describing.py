"""What a model is, for ``ctapipe-gnn-info`` and for `repr`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from .data.layout import Cuts
from .model import Model

_LISTED_FILES = 6
_UNKNOWN = "not recorded"


def describe(model: Model) -> dict[str, Any]:
    """As JSON values. What an older model does not record is None."""
    record, baseline = model.record, model.baseline
    telescopes: dict[Any, dict[str, Any]] = {}
    for each in model.layout.telescopes:
        alike = dict(
            camera=each.type.name,
            tel_ids=[],
            n_pixels=len(each.type.pixels),
            focal_length_m=each.type.focal_length,
            mirror_area_m2=each.type.mirror_area,
            cuts=asdict(each.cuts),
            noise_pe=dict(zip(("lowest", "usual", "highest"), each.noise)),
        )
        telescopes.setdefault(repr(alike), alike)["tel_ids"].append(each.tel_id)
    pointings = np.reshape(model.conditions.pointings, (-1, 2))
    return dict(
        checksum=model.checksum,
        architecture=model.architecture,
        network_options=model.options,
        n_weights=sum(weights.numel() for weights in model.network.parameters()),
        mono=model.mono,
        tasks=list(model.tasks),
        start_only=model.is_start_only,
        telescopes=list(telescopes.values()),
        graph_settings=model.builder.settings.values(),
        calibration=model.conditions.processing,
        error_scales=model.error_scales,
        zenith_deg=sorted(set((90 - pointings[:, 0]).tolist())),
        zenith_ranges_deg=model.conditions.zenith_ranges(),
        azimuth_deg=sorted(set(pointings[:, 1].tolist())),
        night_limits=baseline and baseline.limits,
        measures_blur=bool(baseline and all(baseline.gauges)),
        n_seen_showers=len(model.seen_showers),
        n_epochs=len(record.get("history", ())),
        **{
            name: record.get(name)
            for name in (
                *("energy_range_tev", "files", "events", "date", "version", "versions"),
                *("parent", "night", "best_epoch", "test", "training", "augmentation"),
            )
        },
    )


def summary(model: Model) -> str:
    """A few lines."""
    lines = _lines(describe(model))
    return "\n  ".join(
        [
            f"Model: {lines['Network']}",
            *(f"{n}: {lines[n]}" for n in ("Tasks", "Telescopes", "Zenith", "Test")),
        ]
    )


def full_text(model: Model) -> str:
    """A line for each topic, and for each kind of telescope."""
    return "\n".join(f"{name + ':':<13}{text}" for name, text in _lines(describe(model)).items())


def _lines(about: dict[str, Any]) -> dict[str, str]:
    return _network_lines(about) | _range_lines(about) | _training_lines(about)


def _listed(values: dict[str, Any] | None, spec: str = "") -> str:
    return ", ".join(f"{name} {value:{spec}}" for name, value in (values or {}).items()) or _UNKNOWN


def _each_kind(about: dict[str, Any], form: str) -> str:
    filled = (
        form.format(**each, **each["cuts"], **each["noise_pe"]) for each in about["telescopes"]
    )
    return "; ".join(filled)


def _network_lines(about: dict[str, Any]) -> dict[str, str]:
    kind = "mono" if about["mono"] else "stereo"
    network = f"{about['architecture']}, {kind}, {about['n_weights']:,} weights"
    cuts = "{camera}: tailcuts {picture_threshold_pe:g}/{boundary_threshold_pe:g} p.e., "
    cuts += "size from {min_size_pe:g} p.e."
    distances = {each["cuts"]["max_local_distance_m"] for each in about["telescopes"]}
    if distances != {Cuts.max_local_distance_m}:
        cuts += ", local distance to {max_local_distance_m:g} m"
    optics = "{camera}: {n_pixels} pixels, {focal_length_m:g} m, {mirror_area_m2:g} m2"
    return {
        "Network": network + ", a start for training only" * about["start_only"],
        "Tasks": ", ".join(about["tasks"]),
        "Telescopes": _each_kind(about, "{camera} {tel_ids}"),
        "Optics": _each_kind(about, optics),
        "Cuts": _each_kind(about, cuts),
        "Calibration": str(about["calibration"] or "that of its DL1 files"),
    }


def _range_lines(about: dict[str, Any]) -> dict[str, str]:
    zenith = " and ".join(f"{low:.0f} to {high:.0f}" for low, high in about["zenith_ranges_deg"])
    azimuths, energies = about["azimuth_deg"], about["energy_range_tev"]
    nights = "neither measured nor mended"
    if about["night_limits"]:
        nights = f"holds up to {_listed(about['night_limits'], '.2g')}"
        nights += "; its training was too small to measure blur" * (not about["measures_blur"])
    return {
        "Zenith": f"holds from {zenith} deg" if zenith else _UNKNOWN,
        "Azimuth": f"trained from {azimuths[0]:g} to {azimuths[-1]:g} deg"
        if azimuths
        else _UNKNOWN,
        "Noise": _each_kind(
            about, "{camera}: {usual:.2f} p.e., holds from {lowest:.2f} to {highest:.2f}"
        ),
        "Nights": nights,
        "Energy": "gammas from {:.3g} to {:.3g} TeV".format(*energies) if energies else _UNKNOWN,
    }


def _training_lines(about: dict[str, Any]) -> dict[str, str]:
    lines = {}
    for role, is_signal in (("Signal", True), ("Background", False)):
        files = [each for each in about["files"] or () if each["is_signal"] == is_signal]
        names = [each["name"] for each in files[:_LISTED_FILES]]
        names += ["..."] * (len(files) > _LISTED_FILES)
        count = f"{sum(each['n_events'] for each in files):,} events of {len(files)} file(s)"
        lines[role] = f"{count}: {', '.join(names)}" if files else _UNKNOWN
    test = {name: value for name, value in (about["test"] or {}).items() if "loss" not in name}
    return lines | {
        "Events": _listed(about["events"], ","),
        "Weights": f"of epoch {about['best_epoch']} of {about['n_epochs']}",
        "Date": about["date"] or _UNKNOWN,
        "Versions": _listed(dict(ctapipe_gnn=about["version"], **about["versions"] or {})),
        "Parent": about["parent"] or "none",
        "For night": about["night"] or "none",
        "Test": _listed(test, ".4g"),
        "Checksum": about["checksum"] or "none until it is saved",
    }
