"""Train a small network with JAX, which only the `neural` extra installs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from carecast.arrays import Ints
from carecast.errors import MissingExtraError
from carecast.forecasting.steps import Reals

Weights = dict[str, Reals]
Forward = Callable[..., Any]
"""forward(numpy or jax.numpy, weights, *inputs) -> outputs. The same code trains, and predicts without JAX."""


def require_jax(model: str) -> None:
    try:
        import jax  # noqa: F401
        import optax  # noqa: F401
    except ImportError:
        raise MissingExtraError(f"Training {model}", "neural") from None


def initial_weights(shapes: dict[str, tuple[int, ...]], rng: np.random.Generator) -> Weights:
    """Glorot's for matrices, and zero for biases."""
    return {
        name: (rng.normal(0, np.sqrt(2 / sum(shape)), shape) * (len(shape) > 1)).astype(np.float32)
        for name, shape in shapes.items()
    }


def padded_rows(rows: int) -> int:
    """Tables are padded to a power of two, so that series of similar length share one compilation."""
    return 1 << (rows - 1).bit_length()


def train(
    forward: Forward,
    weights: Weights,
    inputs: tuple[Reals, ...],
    targets: Reals,
    batches: Ints,
    rate: float,
) -> Weights:
    """Adam on squared error, one step for each row of `batches`. A missing target is left out."""
    more = padded_rows(len(targets)) - len(targets)
    tables = tuple(
        np.concatenate([table, np.full((more, *table.shape[1:]), padding)], dtype=np.float32)
        for table, padding in (*((table, 0.0) for table in inputs), (targets, np.nan))
    )
    trained = _trainer(forward, rate)(weights, tables, batches)
    return {name: np.asarray(array) for name, array in trained.items()}


@cache
def _trainer(forward: Forward, rate: float) -> Callable[..., Weights]:
    import jax
    import jax.numpy as jnp
    import optax

    def loss(weights: Weights, *batch: Any) -> Any:
        *inputs, targets = batch
        seen = ~jnp.isnan(targets)
        errors = (forward(jnp, weights, *inputs) - jnp.nan_to_num(targets)) * seen
        return jnp.square(errors).sum() / jnp.maximum(seen.sum(), 1)

    @jax.jit
    def run(weights: Weights, tables: tuple[Reals, ...], batches: Ints) -> Weights:
        optimiser = optax.adam(optax.cosine_decay_schedule(rate, len(batches), alpha=0.05))

        def step(state: Any, rows: Any) -> Any:
            weights, moments = state
            gradient = jax.grad(loss)(weights, *(table[rows] for table in tables))
            updates, moments = optimiser.update(gradient, moments)
            return (optax.apply_updates(weights, updates), moments), None

        return jax.lax.scan(step, (weights, optimiser.init(weights)), batches)[0][0]

    return run
