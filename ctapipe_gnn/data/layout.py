"""Telescopes as plain arrays, so that graphs and networks need no ctapipe."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

MAX_PIXELS = 65_536
MAX_TELESCOPES = 1_000


@dataclass(frozen=True, eq=False)
class TelescopeType:
    """A camera behind a mirror. The name serves messages only."""

    name: str
    #: (n_pixels, 2) pixel centres in ctapipe's camera frame, in m
    pixels: np.ndarray
    #: (n_pixels, n) the rows of ctapipe's neighbour matrix, padded with -1
    neighbours: np.ndarray
    #: turns positions into angles, in m
    focal_length: float
    nominal_focal_length: float
    mirror_area: float

    @cached_property
    def pitch(self) -> float:
        """The distance between neighbouring pixels, in m."""
        pixel, column = np.nonzero(self.neighbours >= 0)
        steps = self.pixels[pixel] - self.pixels[self.neighbours[pixel, column]]
        return float(np.median(np.hypot(*steps.T)))

    @cached_property
    def radii(self) -> np.ndarray:
        """Sorted distances from the centre: the same however pixels are turned or numbered."""
        return np.sort(np.hypot(*self.pixels.T))

    def equals(self, other: "TelescopeType") -> bool:
        return self is other or (
            (self.focal_length, self.mirror_area) == (other.focal_length, other.mirror_area)
            and np.array_equal(self.pixels, other.pixels)
        )


@dataclass(frozen=True)
class Cuts:
    """Cleaning thresholds and size cut in p.e., and the local-distance cut in m."""

    picture_threshold_pe: float = 7.0
    boundary_threshold_pe: float = 4.0
    min_size_pe: float = 60.0
    max_local_distance_m: float = 1e6


@dataclass(frozen=True)
class Telescope:
    """One telescope; its position is in ctapipe's ground frame, in m."""

    tel_id: int
    kind: TelescopeType
    position: tuple[float, ...]
    cuts: Cuts = Cuts()
    #: the lowest, the usual and the highest pixel noise that a model was trained for, in p.e.
    noise: tuple[float, ...] = (1.0, 1.0, 1.0)


class LayoutArrays(NamedTuple):
    """A layout as kernels read it. Pixel rows hold one kind after the other."""

    xy: np.ndarray
    neighbours: np.ndarray
    #: the columns of the neighbour matrix, which differ from its rows in irregular cameras
    neighbour_of: np.ndarray
    on_border: np.ndarray
    # From here on, a row for each telescope.
    first_pixel: np.ndarray
    pitch: np.ndarray
    degrees_per_m: np.ndarray
    radius: np.ndarray
    mirror_area: np.ndarray
    position: np.ndarray
    picture: np.ndarray
    boundary: np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    """The telescopes of an array, in the order by which events refer to them."""

    telescopes: tuple[Telescope, ...]

    def __len__(self) -> int:
        return len(self.telescopes)

    @cached_property
    def kinds(self) -> list[TelescopeType]:
        return list(dict.fromkeys(telescope.kind for telescope in self.telescopes))

    @cached_property
    def kind_index(self) -> np.ndarray:
        return np.array([self.kinds.index(tel.kind) for tel in self.telescopes], np.int64)

    @cached_property
    def tel_ids(self) -> np.ndarray:
        return np.array([telescope.tel_id for telescope in self.telescopes], np.int64)

    @cached_property
    def n_pixels(self) -> np.ndarray:
        return np.array([len(telescope.kind.pixels) for telescope in self.telescopes], np.int64)

    @cached_property
    def usual_noise(self) -> np.ndarray:
        return np.array([telescope.noise[1] for telescope in self.telescopes])

    @cached_property
    def cuts(self) -> dict[str, np.ndarray]:
        """Each field of `Cuts`, by telescope."""
        return {
            name: np.array([getattr(telescope.cuts, name) for telescope in self.telescopes], float)
            for name in asdict(Cuts())
        }

    @cached_property
    def arrays(self) -> LayoutArrays:
        kinds, index = self.kinds, self.kind_index
        counts = [(kind.neighbours >= 0).sum(axis=1) for kind in kinds]
        return LayoutArrays(
            xy=np.ascontiguousarray(np.concatenate([kind.pixels for kind in kinds]), np.float64),
            neighbours=stack_padded([kind.neighbours for kind in kinds]),
            neighbour_of=stack_padded([_transposed(kind.neighbours) for kind in kinds]),
            on_border=np.concatenate([count < count.max() for count in counts]),
            first_pixel=np.cumsum([0] + [len(kind.pixels) for kind in kinds])[index],
            pitch=np.array([kind.pitch for kind in kinds])[index],
            degrees_per_m=np.rad2deg([1 / kind.focal_length for kind in kinds])[index],
            radius=np.array([kind.radii[-1] for kind in kinds])[index],
            mirror_area=np.array([kind.mirror_area for kind in kinds], float)[index],
            position=np.array([telescope.position for telescope in self.telescopes], float),
            picture=self.cuts["picture_threshold_pe"].astype(np.float32),
            boundary=self.cuts["boundary_threshold_pe"].astype(np.float32),
        )

    def to_stored(self, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The layout as JSON values, and as arrays whose keys start with ``name``."""
        arrays, kinds = {}, []
        for number, kind in enumerate(self.kinds):
            kinds.append(asdict(kind))
            for field in ("pixels", "neighbours"):
                arrays[f"{name}.{number}.{field}"] = np.ascontiguousarray(kinds[-1].pop(field))
        telescopes = [
            vars(tel) | dict(kind=int(kind), cuts=asdict(tel.cuts))
            for tel, kind in zip(self.telescopes, self.kind_index)
        ]
        return dict(kinds=kinds, telescopes=telescopes), arrays

    @classmethod
    def from_stored(cls, name: str, values: dict[str, Any], arrays: Any) -> "Layout":
        """The inverse of `to_stored`."""
        kinds = [
            TelescopeType(
                pixels=arrays[f"{name}.{number}.pixels"],
                neighbours=arrays[f"{name}.{number}.neighbours"],
                **kind,
            )
            for number, kind in enumerate(values["kinds"])
        ]
        return cls(
            tuple(
                Telescope(
                    tel["tel_id"],
                    kinds[tel["kind"]],
                    tuple(tel["position"]),
                    Cuts(**tel["cuts"]),
                    tuple(tel["noise"]),
                )
                for tel in values["telescopes"]
            )
        )


def neighbour_table(pixel: np.ndarray, neighbour: np.ndarray, n_pixels: int) -> np.ndarray:
    """Pairs of pixels as one sorted row a pixel, padded with -1."""
    order = np.lexsort((neighbour, pixel))
    pixel, neighbour = pixel[order], neighbour[order]
    column = np.arange(len(pixel)) - np.searchsorted(pixel, pixel)
    table = np.full((n_pixels, column.max(initial=0) + 1), -1, np.int32)
    table[pixel, column] = neighbour
    return table


def stack_padded(tables: list[np.ndarray]) -> np.ndarray:
    """Tables of pixel numbers below each other, padded with -1 to one width."""
    width = max(table.shape[1] for table in tables)
    padded = [np.pad(t, ((0, 0), (0, width - t.shape[1])), constant_values=-1) for t in tables]
    return np.ascontiguousarray(np.concatenate(padded), np.int32)


def _transposed(neighbours: np.ndarray) -> np.ndarray:
    pixel, column = np.nonzero(neighbours >= 0)
    return neighbour_table(neighbours[pixel, column], pixel, len(neighbours))
