"""Judging each camera's noise, blank pixels and times by its latest images."""

import numpy as np

from ..core.compiled import kernel
from ..data.layout import Layout
from ..graphs.builder import Inspected
from ..model import Model
from ..nights.blanks import BLANKS, BlankCounter

#: The state of a telescope is judged on this many of its latest images.
_WINDOW = 25
#: Before the window is full, the noise may stray by this over the root of the images; much more
#: where it is measured among the shower's stray light.
_NOISE_SCATTER, _LOCAL_NOISE_SCATTER = 0.03, 0.5
#: Blank pixels beyond the training's share, or beyond that which rounded charges repeat by chance.
_BLANK_MARGIN, _BLANK_BY_CHANCE = 0.1, 0.05
_UNTIMED_SHARE = 0.3
#: Near a limit the verdict would flicker. It stands while it was given for this many of them.
_LASTING = 5

_MESSAGES = dict(
    noise="have a pixel noise of {noise:.2f} p.e. in telescope {tel_id}, and the model holds from "
    "{low:.2f} to {high:.2f} p.e. (its files had {usual:.2f}). Train on simulations of this "
    "night sky",
    reduced="have {blank:.0%} blank pixels in telescope {tel_id} where the model looks: dead, or "
    "dropped by data volume reduction. Train with --GraphSettings.reduction_threshold_pe and "
    ".reduction_rings as the data were reduced",
    unreduced="have full images in telescope {tel_id}, and the model was trained on files after "
    "data volume reduction. Train with --GraphSettings.reduction_threshold_pe, which takes both",
    times="have no usable peak times, and the model needs them for faint pixels too (telescope "
    "{tel_id}). Use files with all times, or train with --GraphSettings.use_times=False",
)


class CameraMonitor:
    """Takes the images of the selected events in their order."""

    def __init__(self, model: Model, layout: Layout):
        self._model, self._layout = model, layout
        self._count_blanks = BlankCounter(layout, model.builder)
        self._counts = _Window(len(layout), 3 + len(BLANKS.descr))
        self._verdicts = _Window(len(layout), len(_MESSAGES))
        self._noise_range = np.array([telescope.noise for telescope in layout.telescopes]).T

    def __call__(
        self, inspected: Inspected, images: np.ndarray, messages: dict[str, str]
    ) -> dict[str, np.ndarray]:
        """For each cause that affects any of the images, their mask. Adds to ``messages``."""
        (events, cleaned, _), builder = inspected, self._model.builder
        telescope, noise = events.telescope[images], cleaned.sky_noise[images]
        obs_ids = events.records["obs_id"][events.event_of_image[images]]
        low, usual, high = self._noise_range[:, telescope]
        blanks = self._count_blanks(inspected, images)
        counts = [np.ones(len(images)), noise < low, noise > high]
        counts += [blanks[name] for name in BLANKS.names or ()]
        n, n_low, n_high, pixels, blank, faint, untimed = self._counts(telescope, obs_ids, counts)

        is_local = builder.settings.reduction_threshold_pe > 0 or not builder.whole_camera
        slack = 1 + (_LOCAL_NOISE_SCATTER if is_local else _NOISE_SCATTER) / np.sqrt(n)
        is_dark = (2 * n_low > n) & ((noise < low / slack) | (n >= _WINDOW))
        is_bright = (2 * n_high > n) & ((noise > high * slack) | (n >= _WINDOW))
        found = dict.fromkeys(_MESSAGES, np.zeros(len(images), bool))
        if (trained := self._model.conditions.blank_share) is not None:
            found["reduced"] = _exceeds(
                blank, pixels, max(trained, _BLANK_BY_CHANCE) + _BLANK_MARGIN
            )
            # A file's first image has none before it to repeat.
            found["unreduced"] = _exceeds(pixels - blank, pixels, 1 - trained / 2 + 1 / n)
            found["unreduced"] &= trained > _BLANK_BY_CHANCE + _BLANK_MARGIN
        found["noise"] = (is_dark | is_bright) & ~found["reduced"] & ~found["unreduced"]
        if builder.uses_times:
            found["times"] = _exceeds(untimed, faint, _UNTIMED_SHARE)
        recent = self._verdicts(telescope, obs_ids, list(found.values()))
        found = {cause: found[cause] | (count >= _LASTING) for cause, count in zip(found, recent)}
        if builder.uses_times and not cleaned.has_times[images].all():
            is_timeless = inspected.count_images(cleaned.has_times) == 0
            found["times"] |= is_timeless[events.event_of_image[images]]

        found = {cause: mask for cause, mask in found.items() if mask.any()}
        for cause in (cause for cause in found if cause not in messages):
            at = found[cause].argmax()
            messages[cause] = _MESSAGES[cause].format(
                tel_id=self._layout.tel_ids[telescope[at]],
                noise=noise[at],
                low=low[at],
                usual=usual[at],
                high=high[at],
                blank=blank[at] / max(pixels[at], 1),
            )
        return found


def _exceeds(count: np.ndarray, total: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """By two standard deviations, so that a few pixels decide nothing."""
    return count > share * total + 2 * np.sqrt(total * np.clip(share * (1 - share), 0, None))


class _Window:
    """Sums over each telescope's latest images, within their run."""

    def __init__(self, n_telescopes: int, n_sums: int):
        self._rows = np.zeros((n_telescopes, _WINDOW, n_sums))
        self._n_seen = np.zeros(n_telescopes, np.int64)
        self._obs_ids = np.zeros(n_telescopes, np.uint64)

    def __call__(self, telescope: np.ndarray, obs_ids: np.ndarray, counts: list) -> np.ndarray:
        rows = np.column_stack(counts)
        return _slide(self._rows, self._n_seen, self._obs_ids, telescope, obs_ids, rows).T


@kernel
def _slide(
    window: np.ndarray,
    n_seen: np.ndarray,
    runs: np.ndarray,
    telescope: np.ndarray,
    obs_ids: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    sums = np.zeros_like(rows)
    for image, tel in enumerate(telescope):
        if runs[tel] != obs_ids[image]:
            runs[tel], window[tel] = obs_ids[image], 0
        window[tel, n_seen[tel] % _WINDOW] = rows[image]
        n_seen[tel] += 1
        for place in range(_WINDOW):
            for column in range(rows.shape[1]):
                sums[image, column] += window[tel, place, column]
    return sums
