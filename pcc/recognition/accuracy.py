"""The classification accuracy on decoded shapes, after training on original ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest
from tqdm import tqdm

from pcc.cloud import PointCloud
from pcc.coder import CloudCodec, ModelCoder
from pcc.errors import prefix_errors, require_extra
from pcc.geometry.grid import measure_longest_side
from pcc.recognition.descriptors import DESCRIPTORS
from pcc.recognition.examples import Example

with require_extra("recognition"):
    from sklearn.decomposition import PCA
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline

_PCA_COMPONENT_COUNT = 30


@dataclass(frozen=True)
class CodecSetting:
    """One rate point of a codec."""

    codec: str
    rate: str = ""
    coder: Callable[..., CloudCodec] = ModelCoder  # takes `step`
    step: float | None = None
    grid: int | None = None  # replaces `step`: the number of steps along each shape's longest side

    def round_trip(self, xyz: np.ndarray) -> tuple[np.ndarray, int]:
        """Encode and decode `xyz`. Return the decoded points and the stream's size in bytes."""
        coder = self.coder(step=(measure_longest_side(xyz) or 1) / self.grid if self.grid else self.step)
        stream = coder.encode(PointCloud(xyz))
        return coder.decode(stream).xyz, len(stream)


def evaluate_accuracy(
    examples: Sequence[Example],
    codings: Sequence[CodecSetting],
    descriptors: Sequence[str],
    classifier: str,
    seed: int,
) -> list[dict[str, Any]]:
    """Return a result row for each descriptor, on the original test shapes and after each coding.

    Args:
        examples: The training and test shapes.
        codings: The rate points at which the test shapes are coded.
        descriptors: Keys of DESCRIPTORS.
        classifier: "nearest", "forest" or "mlp".
        seed: The seed of the PCA and of the classifier.
    """
    train = [example for example in examples if not example.is_test]
    test = [example for example in examples if example.is_test]
    # The test shapes are processed first, so that an unreachable rate fails early.
    test_samples = [
        _compute_samples(example, codings, descriptors) for example in _track_progress(test, "coding")
    ]
    training_samples = [
        _compute_samples(example, [], descriptors)[0] for example in _track_progress(train, "training")
    ]
    point_count = sum(samples[0].point_count for samples in test_samples)
    rows = []
    for name in descriptors:
        pipeline = _create_pipeline(classifier, len(train), seed)
        pipeline.fit(
            [shape.features[name] for shape in training_samples], [shape.label for shape in training_samples]
        )
        for coding, shapes in zip(
            [CodecSetting("original"), *codings], zip(*test_samples, strict=True), strict=True
        ):
            nonempty = [shape for shape in shapes if shape.point_count]  # the others are misses
            predictions = pipeline.predict([shape.features[name] for shape in nonempty]) if nonempty else []
            correct_count = int(
                sum(
                    prediction == shape.label for prediction, shape in zip(predictions, nonempty, strict=True)
                )
            )
            low, high = binomtest(correct_count, len(test)).proportion_ci(method="wilson")
            byte_count = sum(shape.byte_count for shape in shapes)
            rows.append({
                "descriptor": name, "classifier": classifier, "codec": coding.codec, "rate": coding.rate,
                "points": point_count, "bytes": byte_count or None,
                "bpp": 8 * byte_count / point_count or None,
                "shapes": len(test), "correct": correct_count, "accuracy": correct_count / len(test),
                "accuracy_low": float(low), "accuracy_high": float(high),
            })  # fmt: skip
    return rows


class _Sample(NamedTuple):
    label: str
    point_count: int
    byte_count: int  # of its stream, in bytes; 0 for an original
    features: dict[str, np.ndarray]


def _compute_samples(
    example: Example, codings: Sequence[CodecSetting], descriptors: Sequence[str]
) -> list[_Sample]:
    """Return the features of the original shape, followed by those after each coding."""
    clouds = [(original := example.load_points(), 0)]
    with prefix_errors(example.name):
        clouds += [coding.round_trip(original) for coding in codings]
    return [
        _Sample(
            example.label,
            len(xyz),
            byte_count,
            {name: DESCRIPTORS[name](xyz) for name in descriptors if len(xyz)},
        )
        for xyz, byte_count in clouds
    ]


def _create_pipeline(classifier: str, sample_count: int, seed: int) -> Any:
    estimator = {
        "nearest": KNeighborsClassifier(1),
        "forest": RandomForestClassifier(300, random_state=seed),
        "mlp": MLPClassifier(solver="lbfgs", alpha=1, max_iter=2000, random_state=seed),
    }[classifier]
    return make_pipeline(PCA(min(_PCA_COMPONENT_COUNT, sample_count), random_state=seed), estimator)


def _track_progress(examples: list[Example], description: str) -> Any:
    return tqdm(examples, description, unit="shape", leave=False, disable=None)
