"""The whole job, on a planted tensor and on scikit-learn's handwritten digits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from invariantc.graph.named import tetrahedron
from invariantc.io.results import save_figure
from invariantc.pca.detect.detection import Detection, detect
from invariantc.pca.recover.recovery import Recovery, recover
from invariantc.pca.spiked import spiked_tensor
from invariantc.plot import charts
from invariantc.runtime.program import compile
from invariantc.runtime.seeds import generator
from invariantc.theory.moments import mean, variance
from invariantc.theory.thresholds import threshold

_SHAPE = (50, 50, 50)  # large enough that no slice shows the spike, and small enough for seconds
_TIMES_THE_THRESHOLD = 1.3  # so that detection and recovery succeed for nearly every seed
_NULL_TENSORS = 100  # enough for the shape of a histogram
_GALLERY = (4, 6)  # rows and columns of digits in one panel


@dataclass(frozen=True)
class Planted:
    """A spike that is far too weak to see, detected and recovered with the tetrahedron."""

    facts: dict[str, Any]
    detection: Detection
    null_scores: NDArray[Any]
    truth: NDArray[Any]
    estimate: NDArray[Any]
    first_slice: NDArray[Any]


@dataclass(frozen=True)
class Digits:
    """The digits less their mean image, and a control with each pixel shuffled across images."""

    images: NDArray[Any]
    labels: NDArray[Any]
    detection: Detection
    control: Detection
    recovery: Recovery


def planted_study(seed: int) -> Planted:
    """From a graph's exact moments to its threshold, and then to a spike just above that."""
    graph, random = tetrahedron(), generator(seed)
    least = threshold(graph, _SHAPE).beta
    beta = _TIMES_THE_THRESHOLD * least
    tensor, vectors = spiked_tensor(_SHAPE, beta, rng=random)
    recovery = recover(tensor, graph)
    noises = (spiked_tensor(_SHAPE, 0, rng=random)[0] for _ in range(_NULL_TENSORS))
    facts = {
        "graph": graph.einsum,
        "mean": str(mean(graph)),
        "variance": str(variance(graph)),
        "shape": _SHAPE,
        "flops": compile(graph, _SHAPE).flops,
        "threshold": least,
        "planted_beta": beta,
        "recovered_beta": recovery.beta,
        "overlaps": [abs(float(u @ v)) for u, v in zip(vectors, recovery.vectors)],
    }
    null_scores = np.array([detect(noise, graph, sigma=1).z_score for noise in noises])
    detection = detect(tensor, graph, sigma=1)
    return Planted(facts, detection, null_scores, vectors[0], recovery.vectors[0], tensor[0])


def digits_study(seed: int) -> Digits:
    """Real data, whose noise is unknown."""
    digits = load_digits()
    tensor = digits.images - digits.images.mean(axis=0)
    shuffled = generator(seed).permuted(tensor, axis=0)
    return Digits(digits.images, digits.target, detect(tensor), detect(shuffled), recover(tensor))


def draw(planted: Planted, digits: Digits, path: Path) -> None:
    """Write the figure, in the format that the suffix names."""
    facts = planted.facts
    figure, (top, bottom) = charts.panel_grid(
        [
            f"A spike of beta = {facts['planted_beta']:.1f} in {_SHAPE[0]}³ entries of unit noise",
            f"{len(digits.images):,} handwritten digits, less their mean image",
        ],
        columns=3,
    )
    charts.image(top[0], planted.first_slice, "One slice of the tensor", signed=True)
    charts.null_histogram(
        top[1], planted.null_scores, planted.detection.z_score, "The tetrahedron's test"
    )
    overlap = f"Mode 0 recovered: overlap {facts['overlaps'][0]:.2f}"
    charts.agreement(top[2], planted.truth, planted.estimate, overlap)

    rows, columns = _GALLERY
    padded = np.pad(digits.images[: rows * columns], ((0, 0), (1, 1), (1, 1)))
    gallery = np.block([list(row) for row in np.split(padded, rows)])
    scores, vertical, horizontal = digits.recovery.vectors
    charts.image(bottom[0], gallery, "Some of the images")
    charts.image(bottom[1], np.outer(vertical, horizontal), "The recovered pattern", signed=True)
    charts.by_class(bottom[2], scores, digits.labels, "How much of it each image has", "digit")
    save_figure(path, figure)
