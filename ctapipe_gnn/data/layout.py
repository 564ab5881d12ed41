"""Telescopes as plain arrays, which kernels and model files can hold."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

MAX_PIXELS = 65_536
MAX_TELESCOPES = 1_000
#: Positions closer than this share of the pitch are the same pixel.
SAME_PIXELS = 0.1
#: Effective focal lengths this far apart move a source at an offset of 1 deg by 0.01 deg.
SAME_FOCAL_LENGTH = 0.01
_FOCAL_LENGTH_TOLERANCE = 0.02
_MIRROR_AREA_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class TelescopeType:
    """A camera behind a mirror. The name serves messages only."""

    name: str
    #: (n_pixels, 2) pixel centres in ctapipe's camera frame, in m
    pixels: np.ndarray
    #: (n_pixels, n) the rows of ctapipe's neighbour matrix, padded with -1
    neighbours: np.ndarray
    #: turns positions into angles, in m: the effective one, or the nominal one if that is unknown
    focal_length: float
    nominal_focal_length: float
    mirror_area: float
    knows_effective_focal_length: bool = True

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

    def difference(self, known: TelescopeType) -> str:
        """How this differs from a known telescope, in words; empty if both are of one design."""
        if len(self.pixels) != len(known.pixels):
            return f"{len(self.pixels)} pixels, not {len(known.pixels)}"
        if (shift := np.abs(self.radii - known.radii).max()) > SAME_PIXELS * known.pitch:
            return f"pixel positions that differ by up to {1000 * shift:.1f} mm"
        length, known_length = self.nominal_focal_length, known.nominal_focal_length
        if abs(length / known_length - 1) > _FOCAL_LENGTH_TOLERANCE:
            return f"a focal length of {length:.2f} m, not {known_length:.2f} m"
        if abs(self.mirror_area / known.mirror_area - 1) > _MIRROR_AREA_TOLERANCE:
            return f"a mirror area of {self.mirror_area:.1f} m2, not {known.mirror_area:.1f} m2"
        return ""

    def equals(self, other: TelescopeType) -> bool:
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
    type: TelescopeType
    position: tuple[float, ...]
    cuts: Cuts = Cuts()
    #: the lowest, the usual and the highest pixel noise that a model was trained for, in p.e.
    noise: tuple[float, ...] = (1.0, 1.0, 1.0)
    #: in a layout that is matched to a model: the index of its like in the model's
    trained_as: int = 0


class LayoutArrays(NamedTuple):
    """A layout as kernels read it. Pixel rows hold one type after the other."""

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
    def types(self) -> list[TelescopeType]:
        return list(dict.fromkeys(telescope.type for telescope in self.telescopes))

    @cached_property
    def type_index(self) -> np.ndarray:
        return np.array([self.types.index(tel.type) for tel in self.telescopes], np.int64)

    @cached_property
    def design_index(self) -> np.ndarray:
        """Of each telescope, the first of `types` without a `TelescopeType.difference` from it."""
        first = [
            next(n for n, other in enumerate(self.types) if not tel_type.difference(other))
            for tel_type in self.types
        ]
        return np.array(first, np.int64)[self.type_index]

    @cached_property
    def tel_ids(self) -> np.ndarray:
        return np.array([telescope.tel_id for telescope in self.telescopes], np.int64)

    @cached_property
    def n_pixels(self) -> np.ndarray:
        return np.array([len(telescope.type.pixels) for telescope in self.telescopes], np.int64)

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
        types, index = self.types, self.type_index
        counts = [(tel_type.neighbours >= 0).sum(axis=1) for tel_type in types]
        return LayoutArrays(
            xy=np.ascontiguousarray(
                np.concatenate([tel_type.pixels for tel_type in types]), np.float64
            ),
            neighbours=stack_padded([tel_type.neighbours for tel_type in types]),
            neighbour_of=stack_padded([_transposed(tel_type.neighbours) for tel_type in types]),
            on_border=np.concatenate([count < count.max() for count in counts]),
            first_pixel=np.cumsum([0] + [len(tel_type.pixels) for tel_type in types])[index],
            pitch=np.array([tel_type.pitch for tel_type in types])[index],
            degrees_per_m=np.rad2deg([1 / tel_type.focal_length for tel_type in types])[index],
            radius=np.array([tel_type.radii[-1] for tel_type in types])[index],
            mirror_area=np.array([tel_type.mirror_area for tel_type in types], float)[index],
            position=np.array([telescope.position for telescope in self.telescopes], float),
            picture=self.cuts["picture_threshold_pe"].astype(np.float32),
            boundary=self.cuts["boundary_threshold_pe"].astype(np.float32),
        )

    def to_stored(self, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The layout as JSON values, and as arrays whose keys start with ``name``."""
        arrays, types = {}, []
        for number, tel_type in enumerate(self.types):
            types.append(asdict(tel_type))
            for field in ("pixels", "neighbours"):
                arrays[f"{name}.{number}.{field}"] = np.ascontiguousarray(types[-1].pop(field))
        telescopes = [
            dict(
                tel_id=tel.tel_id,
                kind=int(tel_type),
                position=tel.position,
                cuts=asdict(tel.cuts),
                noise=tel.noise,
            )
            for tel, tel_type in zip(self.telescopes, self.type_index)
        ]
        return dict(kinds=types, telescopes=telescopes), arrays

    @classmethod
    def from_stored(cls, name: str, values: dict[str, Any], arrays: Any) -> Layout:
        """The inverse of `to_stored`."""
        types = [
            TelescopeType(
                pixels=arrays[f"{name}.{number}.pixels"],
                neighbours=arrays[f"{name}.{number}.neighbours"],
                **tel_type,
            )
            for number, tel_type in enumerate(values["kinds"])
        ]
        return cls(
            tuple(
                Telescope(
                    tel["tel_id"],
                    types[tel["kind"]],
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
