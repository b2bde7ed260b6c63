"""One step of a training algorithm.

Each takes a rate and a count of steps, then all the weights, all their gradients, and all of each kind of state.
"""

from collections.abc import Callable, Sequence

from crosswarp import te, tir
from crosswarp.te import Tensor
from crosswarp.tir import Expr
from crosswarp_suites.onnx_import.operators.values import Converter


def _stepped(
    tensors: Sequence[Tensor], kinds: int, decay: float, rule: Callable[..., tuple[Expr, ...]]
) -> list[Tensor]:
    """`rule` gives a new weight and its new states from the old ones, with the gradient in second place."""

    def step(x: Tensor, gradient: Tensor, *states: Tensor) -> Sequence[Tensor]:
        def element(*at: Expr) -> tuple[Expr, ...]:
            return rule(x(*at), decay * x(*at) + gradient(*at), *(each(*at) for each in states))

        results: Sequence[Tensor] = te.compute(x.shape, element, name="step")
        return results

    count = len(tensors) // kinds
    return [each for kind in zip(*(step(*tensors[i::count]) for i in range(count)), strict=True) for each in kind]


def _momentum(
    rate: Tensor, steps: Tensor, *tensors: Tensor, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> list[Tensor]:
    def rule(x: Expr, gradient: Expr, velocity: Expr) -> tuple[Expr, Expr]:
        velocity = alpha * velocity + tir.select(steps() > 0, beta * gradient, gradient)
        return x - rate() * (velocity if mode == "standard" else gradient + alpha * velocity), velocity

    return _stepped(tensors, 3, norm_coefficient, rule)


def _adagrad(
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Tensor]:
    def rule(x: Expr, gradient: Expr, squares: Expr) -> tuple[Expr, Expr]:
        squares += gradient * gradient
        slowed = rate() / (1 + steps().astype(rate.dtype) * decay_factor)
        return x - slowed * gradient / (te.sqrt(squares) + epsilon), squares

    return _stepped(tensors, 3, norm_coefficient, rule)


def _adam(
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Tensor]:
    def rule(x: Expr, gradient: Expr, mean: Expr, squares: Expr) -> tuple[Expr, Expr, Expr]:
        mean, squares = alpha * mean + (1 - alpha) * gradient, beta * squares + (1 - beta) * gradient * gradient
        time = steps().astype(rate.dtype)
        unbiased = tir.select(
            time > 0, rate() * te.sqrt(1 - te.power(beta, time)) / (1 - te.power(alpha, time)), rate()
        )
        return (1 - norm_coefficient_post) * (x - unbiased * mean / (te.sqrt(squares) + epsilon)), mean, squares

    return _stepped(tensors, 4, norm_coefficient, rule)


CONVERTERS: dict[str, Converter] = {"Adagrad": _adagrad, "Adam": _adam, "Momentum": _momentum}
