"""A small neural network, for smooth functions of more rows than a kernel bears."""

from itertools import pairwise
from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive._typing import Indices
from ogive.crossfit import Expert, LogLoss, SquaredError
from ogive.tabular._predictors import Average, Network, activate

_WIDTH = 64
_BATCH = 64
_EPOCHS = 40
_MAX_STEPS = 20_000
_STEPS_PER_CALL = 500
_PEAK_RATE = 0.012
_DECAY = 0.06
_GAIN = 3.0  # how much faster than the weights the gains are learnt
_REACH = 8.0  # inputs are clipped at this many standard deviations


class NeuralNetwork(Expert):
    """Trained by AdamW, with a rate that rises and then falls to zero.

    Each feature has a gain that is learnt quickly, so that the useless ones fade.
    """

    losses = (SquaredError, LogLoss)

    def fit(self, rows: Indices, generator: np.random.Generator) -> Network:
        data = self.training
        sizes = (data.features.shape[1], _WIDTH, _WIDTH, 1)
        ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in pairwise(sizes)])
        # Values, gradient and two moments, each for the layers and then the gains.
        state = np.zeros((4, ends[-1] + sizes[0]), dtype=np.float32)

        def as_layers(flat: Any) -> tuple[Any, ...]:
            parts = zip(np.split(flat, ends)[:-1], sizes[1:], strict=True)
            return tuple(part.reshape(-1, outputs) for part, outputs in parts)

        layers, gradients = as_layers(state[0]), as_layers(state[1])
        for layer in layers:
            layer[:-1] = generator.standard_normal(layer[:-1].shape) / np.sqrt(len(layer))
        state[0, ends[-1] :] = 1 / _GAIN
        steps = min(_EPOCHS * len(rows) // _BATCH + 1, _MAX_STEPS)
        clock = np.arange(1, steps + 1)
        rates = _PEAK_RATE * np.interp(clock, [0, steps / 10, steps], [0, 1, 0])
        epochs = [generator.permutation(rows) for _ in range(steps * _BATCH // len(rows) + 1)]
        batches = np.concatenate(epochs)[: steps * _BATCH].reshape(steps, _BATCH)
        corrections = np.sqrt(1 - 0.99**clock)
        work, scaled = np.empty((6, _BATCH, _WIDTH), np.float32), np.empty_like(layers[0][:-1])
        for start in range(0, steps, _STEPS_PER_CALL):
            now = slice(start, start + _STEPS_PER_CALL)
            batch = batches[now]
            inputs = np.clip(data.features[batch], -_REACH, _REACH)
            schedule = (rates[now], corrections[now], isinstance(data.loss, LogLoss))
            examples = inputs, data.y[batch], data.weights[batch]
            _train(*examples, *schedule, layers, gradients, state, work, scaled)
        layers[0][:-1] *= _GAIN * state[0, ends[-1] :, None]
        return Network([layer.copy() for layer in layers], _REACH)

    def merged(self, predictors: list[Any]) -> Average:
        return Average(predictors)


@kernel
def _through_activation(errors: Any, slopes: Any, bias_gradient: Any) -> None:
    for j in range(_WIDTH):
        bias_gradient[j] = 0
    for i in range(len(errors)):
        for j in range(_WIDTH):
            errors[i, j] *= slopes[i, j]
            bias_gradient[j] += errors[i, j]


@kernel
def _train(
    inputs: Any,
    y: Any,
    weights: Any,
    rates: Any,
    corrections: Any,
    is_logistic: bool,
    layers: Any,
    gradients: Any,
    state: Any,
    work: Any,
    scaled: Any,
) -> None:
    first, first_slopes, first_errors = work[0], work[1], work[2]
    second, second_slopes, second_errors = work[3], work[4], work[5]
    values, gradient, mean, square = state[0], state[1], state[2], state[3]
    entry, entry_gradient = layers[0], gradients[0]
    gains, gain_gradient = values[-len(scaled) :], gradient[-len(scaled) :]
    end = len(values) - len(gains)
    last, last_gradient = values[end - _WIDTH - 1 : end], gradient[end - _WIDTH - 1 : end]
    for step in range(len(inputs)):
        for i in range(len(gains)):
            for j in range(_WIDTH):
                scaled[i, j] = np.float32(_GAIN) * gains[i] * entry[i, j]
        np.dot(inputs[step], scaled, first)
        activate(first, layers[0][-1], first_slopes)
        np.dot(first, layers[1][:-1], second)
        activate(second, layers[1][-1], second_slopes)
        for j in range(_WIDTH + 1):
            last_gradient[j] = 0
        for i in range(_BATCH):
            output = last[_WIDTH]
            for j in range(_WIDTH):
                output += second[i, j] * last[j]
            if is_logistic:
                output = np.float32(1 / (1 + np.exp(-output)))
            error = np.float32(weights[step, i] * (output - y[step, i]))
            last_gradient[_WIDTH] += error
            for j in range(_WIDTH):
                last_gradient[j] += error * second[i, j]
                second_errors[i, j] = error * last[j]
        _through_activation(second_errors, second_slopes, gradients[1][-1])
        np.dot(first.T, second_errors, gradients[1][:-1])
        np.dot(second_errors, layers[1][:-1].T, first_errors)
        _through_activation(first_errors, first_slopes, gradients[0][-1])
        np.dot(inputs[step].T, first_errors, entry_gradient[:-1])
        for i in range(len(gains)):
            total, gain = np.float32(0), gains[i]
            for j in range(_WIDTH):
                total += entry_gradient[i, j] * entry[i, j]
                entry_gradient[i, j] *= gain
            gain_gradient[i] = total
        rate = np.float32(rates[step] * corrections[step])
        kept = np.float32(1 - _DECAY * rates[step])
        for k in range(len(values)):
            g = gradient[k] + np.float32(1e-12)  # keeps idle moments clear of slow subnormals
            mean[k] += np.float32(0.1) * (g - mean[k])
            square[k] += np.float32(0.01) * (g * g - square[k])
            values[k] = kept * values[k] - rate * mean[k] / (np.sqrt(square[k]) + np.float32(1e-7))
