"""How closely two images agree once one is moved, scaled, turned or mirrored onto the other.

The middle of one image is the template. A search over windows of the other gives a first affine map, which the inverse
compositional algorithm refines (Baker and Matthews, 2004). Coordinates are (y, x), from −1/2 to 1/2 across an image.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

SIDE = 64
"""Of the grey images [N, SIDE, SIDE] that these functions take."""

_MIDDLE = 0.7  # the template's share of its image's side. Two crops of one photograph both hold it
_WINDOWS = (0.42, 0.5, 0.59, 0.7, 0.83)  # shares of the side; the first finds a crop to 60%
_MOST_STRETCH = 1.45  # of a window, since a crop is squashed to a square again
_DEGREES = (0, -18, 18)
_COARSE, _FINE = 8, 32  # points a side, in the search and in the refinement
_BANDS, _STEPS = ((1.5, 6.0), (0.6, 2.0)), 5  # each band lies between two blurs, in points
_FLAT, _PLAIN = 0.05, 0.5  # grey levels


def templates(images: np.ndarray) -> np.ndarray:
    """[N, turns, points]: the middle of each image, upright and turned a little."""
    blur = 0.5 * _MIDDLE * SIDE / _COARSE
    blurred = gaussian_filter(images.astype(np.float32), blur, axes=(1, 2), mode="nearest")
    maps = [np.pad(_MIDDLE * _turn(degrees), ((0, 0), (0, 1))) for degrees in _DEGREES]
    found = [_sampled(blurred, np.broadcast_to(affine, (len(images), 2, 3)), _COARSE) for affine in maps]
    return _shapes(np.stack(found, 1))


def search(image: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the `templates` of K other images, the best correlation [K] with `image`'s windows, and maps [K, 2, 3]."""
    weights, rows, columns, windows = _windows()
    means = (weights @ image.astype(np.float32) @ weights.T).reshape(-1, _COARSE, len(weights) // _COARSE, _COARSE)
    orders, poses = _poses()
    posed = others[:, :, orders].reshape(-1, _COARSE**2)
    correlations = (posed @ _shapes(means[rows, :, columns]).T).reshape(len(others), -1)
    best = correlations.argmax(1)
    pose, window = np.divmod(best, len(windows))
    return correlations[np.arange(len(others)), best], windows[window] @ poses[pose]


def compare(images: np.ndarray, others: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mismatch [K] and the overlap [K] of each pair's fine detail, at the best map near the one of `search`.

    The mismatch is 1 − their correlation, which the strongest edges decide. The overlap is about the share of the
    middle that has the same detail in both, however faint. Two silhouettes can have a low mismatch, but little overlap.
    """
    images, middles = images.astype(np.float32), _middles(others)
    points = _points(_FINE).reshape(3, _FINE, _FINE)
    for band in _BANDS:
        target, length = _unit(_detail(middles, band))
        slopes = _FINE * np.stack(np.gradient(middles, axis=(1, 2)), 1)
        jacobian = _detail(slopes[:, :, None] * points, band).reshape(len(images), 6, -1) / length[..., None]
        inverse = np.linalg.pinv((jacobian @ jacobian.mT).astype(float), rtol=1e-4, hermitian=True)
        for _ in range(_STEPS):
            error = _unit(_detail(_sampled(images, maps, _FINE), band))[0] - target
            step = (inverse @ (jacobian @ error[..., None])).reshape(-1, 2, 3).clip(-0.1, 0.1)
            maps = maps @ np.linalg.inv(np.eye(3) + np.pad(step, ((0, 0), (0, 1), (0, 0))))
    found, wanted = (_detail(patches, _BANDS[-1]) for patches in (_sampled(images, maps, _FINE), middles))
    return 1 - (_unit(found)[0] * target).sum(1), (_evened(found) * _evened(wanted)).mean(1)


def richness(images: np.ndarray) -> np.ndarray:
    """[N]: over how many frequencies the fine detail is spread. Stripes or a stroke have few, and match by chance."""
    detail = _unit(_detail(_middles(images), _BANDS[-1]))[0].reshape(-1, _FINE, _FINE)
    power = np.abs(np.fft.fft2(detail, norm="ortho")) ** 2
    return power.sum((1, 2)) / np.square(power).sum((1, 2)).clip(1e-9)


def _evened(detail: np.ndarray) -> np.ndarray:
    """With the same contrast everywhere, apart from where the image is plain."""
    blur = _blur(_BANDS[-1][1])
    power = (blur @ detail.reshape(-1, _FINE, _FINE) ** 2 @ blur.T).reshape(detail.shape)
    return detail / np.sqrt(power + _PLAIN**2)


def _middles(images: np.ndarray) -> np.ndarray:
    return _sampled(images.astype(np.float32), np.broadcast_to(_MIDDLE * np.eye(2, 3), (len(images), 2, 3)), _FINE)


def _sampled(images: np.ndarray, maps: np.ndarray, side: int) -> np.ndarray:
    """[N, side, side] of each image, at the points to which its map takes a square grid."""
    places = SIDE * (maps @ _points(side) + 0.5) - 0.5
    # The images lie one above the other, since two axes are interpolated faster than three.
    rows = places[:, 0].clip(0, SIDE - 1) + SIDE * np.arange(len(images))[:, None]
    found = map_coordinates(images.reshape(-1, SIDE), [rows, places[:, 1]], order=1, mode="nearest")
    return found.reshape(-1, side, side)


def _detail(patches: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    narrow, wide = (_blur(width) for width in band)
    return (narrow @ patches @ narrow.T - wide @ patches @ wide.T).reshape(*patches.shape[:-2], -1)


def _shapes(patches: np.ndarray) -> np.ndarray:
    """Coarse patches as unit vectors, without their best plane: a bright sky above dark ground is in many pictures."""
    plane, flat = _unit(_points(_COARSE))[0], patches.reshape(*patches.shape[:-2], -1)
    return _unit(flat - flat @ plane.T @ plane)[0]


def _unit(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And their lengths. A blank one becomes 0, and not its rounding errors."""
    length = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    length[length < _FLAT * vectors.shape[-1] ** 0.5] = np.inf
    return vectors / length, length


def _turn(degrees: float) -> np.ndarray:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])


def _line(side: int) -> np.ndarray:
    return (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5


@cache
def _points(side: int) -> np.ndarray:
    """[3, side²]: y, x and 1."""
    y, x = np.meshgrid(_line(side), _line(side), indexing="ij")
    return np.stack([y, x, np.ones_like(y)]).reshape(3, -1)


@cache
def _blur(width: float) -> np.ndarray:
    return gaussian_filter(np.eye(_FINE, dtype=np.float32), width, axes=(0,))


@cache
def _windows() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The weights that sample every span of one axis; and each window's spans in y and in x, and its map [2, 3]."""
    spans = [
        (size, centre)
        for size in _WINDOWS
        for centre in np.linspace(size - 1, 1 - size, 1 + 2 * round(0.45 * _COARSE * (1 - size) / size)) / 2
    ]
    sizes, centres = np.array(spans).T
    places = centres[:, None] + sizes[:, None] * _line(_COARSE)
    weights = np.exp(-2 * ((places[..., None] - _line(SIDE)) * _COARSE / sizes[:, None, None]) ** 2).reshape(-1, SIDE)
    rows, columns = np.nonzero(np.abs(np.log(sizes[:, None] / sizes)) <= np.log(_MOST_STRETCH))
    maps = np.array(
        [[[sizes[y], 0, centres[y]], [0, sizes[x], centres[x]]] for y, x in zip(rows, columns, strict=True)]
    )
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32), rows, columns, maps


@cache
def _poses() -> tuple[np.ndarray, np.ndarray]:
    """The order of a template's points in each quarter turn and mirror image, and the map [3, 3] that undoes a pose."""
    points = _points(_COARSE)[:2]
    symmetries = [_turn(90 * turns).round() @ np.diag([1, mirror]) for turns in range(4) for mirror in (1, -1)]
    orders = [[_COARSE, 1] @ ((symmetry @ points + 0.5) * _COARSE).astype(int) for symmetry in symmetries]
    poses = np.tile(np.eye(3), (len(_DEGREES) * len(symmetries), 1, 1))
    poses[:, :2, :2] = [(_turn(degrees) @ symmetry).T for degrees in _DEGREES for symmetry in symmetries]
    return np.array(orders), poses
