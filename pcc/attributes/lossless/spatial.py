"""A predictive model for a spatially smooth channel, such as color, from each point's causal neighbors."""

import numpy as np

from pcc.attributes.lossless.neighbors import NEIGHBOR_COUNT
from pcc.entropy.mixing import RESIDUAL_STATE_COUNT, code_residual, create_context_states, quantize_magnitude
from pcc.jit import jit_no_alloc

_SHAPE_WEIGHT_COUNT, _PATTERN_WEIGHT_COUNT = 1 << 12, 1 << 14
_REFERENCE_CHANNEL_COUNT = 2
_SHAPE_LEARNING_RATE, _PATTERN_LEARNING_RATE = 0.012, 0.012


class SpatialPredictor:
    """Codes the channels of one block in turn, each with the residuals of the previous two."""

    def __init__(self, voxel_coordinates: np.ndarray, neighbors: np.ndarray) -> None:
        self.neighbors = neighbors
        self.distance_weights = np.empty(neighbors.shape, np.float32)
        self.filter_indices = np.empty((*neighbors.shape, 2), np.uint16)
        _compute_neighbor_weights(voxel_coordinates, neighbors, self.distance_weights, self.filter_indices)
        self.residuals = np.zeros((len(voxel_coordinates), 1 + _REFERENCE_CHANNEL_COUNT), np.float32)

    def code_channel(self, coder: tuple[np.ndarray, np.ndarray], values: np.ndarray, max_value: int) -> None:
        """Encode or decode `values` in place."""
        self.residuals = np.roll(self.residuals, 1, axis=1)
        self.residuals[:, 0] = 0
        context_states, filter_weights = (
            create_context_states(RESIDUAL_STATE_COUNT),
            np.zeros(_SHAPE_WEIGHT_COUNT + _PATTERN_WEIGHT_COUNT),
        )
        _code_spatially(
            *coder,
            context_states,
            values,
            max_value,
            self.neighbors,
            self.distance_weights,
            self.filter_indices,
            self.residuals,
            filter_weights,
            np.empty(NEIGHBOR_COUNT),
        )


@jit_no_alloc
def _compute_neighbor_weights(
    voxel_coordinates: np.ndarray,
    neighbors: np.ndarray,
    distance_weights: np.ndarray,
    filter_indices: np.ndarray,
) -> None:
    """Fill each neighbor's inverse-distance weight, and the indices of two adaptive corrections to it.

    One correction is selected by the neighbor's rank, distance and side. The other is selected by a hash of
    its exact offset and those of the two nearest neighbors.
    """
    for row in range(len(voxel_coordinates)):
        total = centroid_x = centroid_y = centroid_z = 0.0
        for rank in range(NEIGHBOR_COUNT):
            neighbor = np.uint32(neighbors[row, rank])
            x, y, z = (
                voxel_coordinates[neighbor, 0] - voxel_coordinates[row, 0],
                voxel_coordinates[neighbor, 1] - voxel_coordinates[row, 1],
                voxel_coordinates[neighbor, 2] - voxel_coordinates[row, 2],
            )
            squared_distance = x * x + y * y + z * z + 0.1
            distance_weights[row, rank] = weight = 1 / (squared_distance * squared_distance)
            total += weight
            centroid_x, centroid_y, centroid_z = (
                centroid_x + weight * x,
                centroid_y + weight * y,
                centroid_z + weight * z,
            )
        inverse = 1 / total
        unit, pattern = np.sqrt(np.float64(distance_weights[row, 0])), 0
        density = min(int(total / distance_weights[row, 0] * 2) - 1, 7)
        for rank in range(NEIGHBOR_COUNT):
            neighbor = np.uint32(neighbors[row, rank])
            x, y, z = (
                voxel_coordinates[neighbor, 0] - voxel_coordinates[row, 0],
                voxel_coordinates[neighbor, 1] - voxel_coordinates[row, 1],
                voxel_coordinates[neighbor, 2] - voxel_coordinates[row, 2],
            )
            distance = int(min((x * x + y * y + z * z) * unit * 1.1, 6.0))
            side = int(
                min(
                    max((x * centroid_x + y * centroid_y + z * centroid_z) * inverse * unit * 4 + 3, 0.0), 7.0
                )
            )
            offset = (min(max(x, -3), 3) & 7) + 8 * (min(max(y, -3), 3) & 7) + 64 * (min(max(z, -3), 3) & 7)
            filter_indices[row, rank, 0] = (
                1
                + ((min(rank, 6) * 8 + distance) * 8 + side) * 8
                + max(density, 0)
                + _REFERENCE_CHANNEL_COUNT
            )
            filter_indices[row, rank, 1] = _SHAPE_WEIGHT_COUNT + (
                (512 * pattern + offset) * 0x2545F4914F6CDD1D >> 40 & _PATTERN_WEIGHT_COUNT - 1
            )
            distance_weights[row, rank] *= inverse
            if rank < 2:
                pattern = 512 * pattern + offset + 1


@jit_no_alloc
def _code_spatially(
    state: np.ndarray,
    buffer: np.ndarray,
    context_states: np.ndarray,
    values: np.ndarray,
    max_value: int,
    neighbors: np.ndarray,
    distance_weights: np.ndarray,
    filter_indices: np.ndarray,
    residuals: np.ndarray,
    filter_weights: np.ndarray,
    deviations: np.ndarray,
) -> None:
    """Predict the neighbors' weighted mean, corrected by a linear filter that adapts by normalized LMS."""
    values[0] = code_residual(
        state,
        buffer,
        context_states,
        values[0],
        max_value,
        max_value / 2,
        quantize_magnitude(max_value / 4),
        0,
        0,
    )
    recent_error = 0.0
    for row in range(1, len(values)):
        mean = neighbor_error = reference_error = 0.0
        for rank in range(NEIGHBOR_COUNT):
            neighbor = np.uint32(neighbors[row, rank])
            deviations[rank] = values[neighbor]
            mean += distance_weights[row, rank] * deviations[rank]
            neighbor_error += (distance_weights[row, rank] + 1 / NEIGHBOR_COUNT) * abs(residuals[neighbor, 0])
            reference_error += (distance_weights[row, rank] + 1 / NEIGHBOR_COUNT) * abs(
                residuals[neighbor, 1]
            )
        prediction, energy, mean_deviation = mean, 0.0, 0.0
        for rank in range(NEIGHBOR_COUNT):
            deviations[rank] = deviation = deviations[rank] - mean
            prediction += deviation * (
                filter_weights[filter_indices[row, rank, 0]] + filter_weights[filter_indices[row, rank, 1]]
            )
            energy += deviation * deviation
            mean_deviation += distance_weights[row, rank] * abs(deviation)
        for reference in range(1, 1 + _REFERENCE_CHANNEL_COUNT):
            prediction += filter_weights[reference] * residuals[row, reference]

        level = quantize_magnitude(0.4 * neighbor_error + 0.2 * recent_error)
        reference_residual = abs(residuals[row, 1]) + 0.5 * abs(residuals[row, 2])
        residual_context = min(
            max(
                quantize_magnitude(reference_residual) - quantize_magnitude(0.5 * reference_error) + 14 >> 1,
                0,
            ),
            15,
        )
        roughness_context = min(max(quantize_magnitude(mean_deviation) - level + 8, 0), 15)
        level_context = min(level >> 1, 15)
        values[row] = code_residual(
            state,
            buffer,
            context_states,
            values[row],
            max_value,
            prediction,
            level,
            16 * residual_context + level_context,
            16 * roughness_context + level_context,
        )

        residual = values[row] - min(max(prediction, 0.0), float(max_value))
        residuals[row, 0] = residual
        recent_error += (abs(residual) - recent_error) * 0.1
        normalized_step = residual / (energy + 4 * residual * residual + 8)
        for rank in range(NEIGHBOR_COUNT):
            filter_weights[filter_indices[row, rank, 0]] += (
                _SHAPE_LEARNING_RATE * normalized_step * deviations[rank]
            )
            filter_weights[filter_indices[row, rank, 1]] += (
                _PATTERN_LEARNING_RATE * normalized_step * deviations[rank]
            )
        for reference in range(1, 1 + _REFERENCE_CHANNEL_COUNT):
            reference_value = np.float64(residuals[row, reference])
            filter_weights[reference] += (
                0.01
                * residual
                * reference_value
                / (reference_value * reference_value + residual * residual + 2)
            )
