"""Raw data of our own: an event source that turns the light of a DL1 file into waveforms.

Its files are JSON. Like sim_telarray's, simulated ones have true images and a fixed pointing. Like
LST's, observed ones track a place in the sky and have interleaved events with two gains.
"""

import json
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.coordinates import AltAz, SkyCoord
from ctapipe import containers as c
from ctapipe.io import DataLevel, EventSource, HDF5EventSource
from helpers import START

N_SAMPLES = 16


def write_raw(name, dl1, **options):
    """``observed``; ``pedestal_every``: n; ``stream_ends``: [tel_id, event]; ``n_events``."""
    (path := Path(f"{name}.waveforms").absolute()).write_text(
        json.dumps(dict(options, dl1=str(dl1)))
    )
    return path


def tracked(subarray):
    """The place in the sky that stands at the library's pointing at `START`."""
    horizon = AltAz(obstime=START, location=subarray.reference_location)
    return SkyCoord(alt=70 * u.deg, az=0 * u.deg, frame=horizon).icrs


class WaveformSource(EventSource):
    datalevels = (DataLevel.R1,)

    def __init__(self, input_url=None, **kwargs):
        super().__init__(input_url=input_url, **kwargs)
        self.options = json.loads(self.input_url.read_text())
        self.light = HDF5EventSource(self.options["dl1"], max_events=self.options.get("n_events"))

    @staticmethod
    def is_compatible(file_path):
        return Path(file_path).suffix == ".waveforms"

    def close(self):
        self.light.close()

    subarray = property(lambda self: self.light.subarray)
    is_simulation = property(lambda self: not self.options.get("observed"))
    scheduling_blocks = property(lambda self: self.light.scheduling_blocks)
    simulation_config = property(lambda self: self.light.simulation_config)

    @property
    def simulated_shower_distributions(self):
        return self.light.simulated_shower_distributions if self.is_simulation else {}

    @property
    def observation_blocks(self):
        target = tracked(self.subarray)
        for block in () if self.is_simulation else self.light.observation_blocks.values():
            block.subarray_pointing_lat, block.subarray_pointing_lon = target.dec, target.ra
            block.subarray_pointing_frame = c.CoordinateFrameType.ICRS
        return self.light.observation_blocks

    def _generator(self):
        for event in self.light:
            rng, n = np.random.default_rng(event.count), event.count
            is_pedestal = (n + 1) % self.options.get("pedestal_every", 10**9) == 0
            if is_pedestal:
                event.trigger.event_type = c.EventType.SKY_PEDESTAL
            for tel_id in list(event.dl1.tel):
                light = event.simulation.tel[tel_id].true_image * (not is_pedestal)
                event.r1.tel[tel_id] = _sampled(light, 2 if is_pedestal else 1, rng)
                event.monitoring.tel[tel_id].camera.coefficients.outlier_mask = np.zeros(
                    event.r1.tel[tel_id].waveform.shape[:2], bool
                )
            event.dl1.tel.clear()
            ending, last = self.options.get("stream_ends", (0, 0))
            if n >= last:
                event.r1.tel.pop(ending, None)
            if not self.is_simulation:
                _make_observed(event)
            yield event


def _sampled(light, n_gains, rng):
    pulse = np.exp(-0.5 * ((np.arange(N_SAMPLES) - rng.uniform(6, 8)) / 1.5) ** 2)
    noise = rng.normal(0, 0.3, (n_gains, len(light), N_SAMPLES))
    return c.R1CameraContainer(
        waveform=(light[:, None] * pulse / pulse.sum() + noise).astype(np.float32),
        selected_gain_channel=np.zeros(len(light), np.int8) if n_gains == 1 else None,
        pixel_status=np.full(len(light), 0b0101, np.uint8),
    )


def _make_observed(event):
    event.simulation, event.trigger.time = None, START + 0.7 * event.count * u.s
    event.monitoring.pointing = c.ArrayPointingContainer()
    for tel_id, trigger in event.trigger.tel.items():
        trigger.time = event.trigger.time
        event.monitoring.tel[tel_id].pointing = c.TelescopePointingContainer()
