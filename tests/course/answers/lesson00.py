"""What students write in lesson 0."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from course.answers.marking import right, wrong


@right("0.1")
def diagonal_of_the_jacobian(f, xs):
    return jnp.diag(jax.jacfwd(jax.vmap(f))(xs))


@right("0.1")
def vectorized(f, xs):
    return jnp.vectorize(jax.grad(f))(xs)


@wrong("0.1", "loop")
def slopes_in_a_loop(f, xs):
    return jnp.array([jax.grad(f)(x) for x in xs])


@wrong("0.1", "one number")
def gradient_of_the_whole_array(f, xs):
    return jax.grad(f)(xs)


@right("0.2")
def divides_by_infinity(total, opacity):
    return total / jnp.where(opacity == 0, jnp.inf, opacity)


@right("0.2")
def masks_a_clamped_quotient(total, opacity):
    return (opacity > 0) * total / jnp.maximum(opacity, 1e-10)


@wrong("0.2", "arrays")
def branches_with_cond(total, opacity):
    return jax.lax.cond(opacity > 0, lambda: total / opacity, lambda: 0.0)


@wrong("0.2", "gradient at zero is NaN")
def replaces_the_nan_afterwards(total, opacity):
    return jnp.nan_to_num(total / opacity, posinf=0)


@wrong("0.2", "should be 0")
def has_only_the_inner_where(total, opacity):
    return total / jnp.where(opacity > 0, opacity, 1)


@wrong("0.2", "should be 0")
def only_clamps(total, opacity):
    return total / jnp.maximum(opacity, 1e-10)


@right("0.3")
def descends_by_recursion(params, gradient, rate):
    if isinstance(params, dict):
        return {name: descends_by_recursion(params[name], gradient[name], rate) for name in params}
    return params - rate * gradient


@right("0.3")
def descends_on_the_leaves(params, gradient, rate):
    leaves, structure = jax.tree.flatten(params)
    pairs = zip(leaves, jax.tree.leaves(gradient), strict=True)
    return jax.tree.unflatten(structure, [p - rate * g for p, g in pairs])


@wrong("0.3", "TypeError")
def descends_one_level(params, gradient, rate):
    return {name: params[name] - rate * gradient[name] for name in params}


@wrong("0.3", "changed the `params`")
def descends_in_place(params, gradient, rate):
    for name in params:
        params[name] = jax.tree.map(lambda p, g: p - rate * g, params[name], gradient[name])
    return params


class Painter(nn.Module):
    depth: int = 4
    width: int = 96


@right("0.4")
class SequentialPainter(Painter):
    @nn.compact
    def __call__(self, x):
        hidden = [part for _ in range(self.depth) for part in (nn.Dense(self.width), nn.relu)]
        return nn.Sequential([*hidden, nn.Dense(3), nn.sigmoid])(x)


@right("0.4")
class PainterWithSetup(Painter):
    def setup(self):
        self.out = nn.Dense(3)
        self.hidden = [nn.Dense(self.width) for _ in range(self.depth)]

    def __call__(self, x):
        for layer in self.hidden:
            x = jnp.maximum(layer(x), 0)
        return 1 / (1 + jnp.exp(-self.out(x)))


@wrong("0.4", "layers' (inputs, outputs)")
class PainterWithALayerTooMany(Painter):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Dense(self.width)(x))
        for _ in range(self.depth):
            x = nn.relu(nn.Dense(self.width)(x))
        return nn.sigmoid(nn.Dense(3)(x))


@wrong("0.4", "under `jit`")
class PainterWithNumpy(Painter):
    @nn.compact
    def __call__(self, x):
        for _ in range(self.depth):
            x = nn.relu(nn.Dense(self.width)(x))
        return 1 / (1 + np.exp(-nn.Dense(3)(x)))


def length_of(tree):
    return len(jax.tree.leaves(tree)[0])


def rows_of(tree, rows):
    return jax.tree.map(lambda array: array[rows], tree)


@right("0.5")
def chooses_from_each_array_with_one_key(data, key, size):
    return {name: jax.random.choice(key, array, (size,)) for name, array in data.items()}


@right("0.5")
def scales_uniform_numbers(data, key, size):
    return rows_of(data, (jax.random.uniform(key, (size,)) * length_of(data)).astype(int))


@wrong("0.5", "more than")
def shuffles(data, key, size):
    return rows_of(data, jax.random.permutation(key, length_of(data))[:size])


@wrong("0.5", "`len(data)`")
def counts_the_names(data, key, size):
    return rows_of(data, jax.random.randint(key, (size,), 0, len(data)))


@wrong("0.5", "neighbours")
def takes_a_run_of_rows(data, key, size):
    start = jax.random.randint(key, (), 0, length_of(data))
    return rows_of(data, (start + jnp.arange(size)) % length_of(data))


@wrong("0.5", "changed the `data`")
def overwrites_the_data(data, key, size):
    rows = jax.random.randint(key, (size,), 0, length_of(data))
    for name in data:
        data[name] = data[name][rows]
    return data


def loss_and_gradient(losses_of, params, batch):
    return jax.value_and_grad(lambda p: losses_of(p, batch).mean())(params)


@right("0.6")
def adds_the_updates_by_hand(losses_of, optimizer, params, state, batch):
    gradient = jax.grad(lambda p, rows: jnp.mean(losses_of(p, rows)))(params, batch)
    updates, state = optimizer.update(gradient, state, params=params)
    return jax.tree.map(jnp.add, params, updates), state, jnp.mean(losses_of(params, batch))


@right("0.6")
def pulls_the_mean_back(losses_of, optimizer, params, state, batch):
    losses, pull_back = jax.vjp(lambda p: losses_of(p, batch), params)
    [gradient] = pull_back(jnp.ones_like(losses) / len(losses))
    updates, state = optimizer.update(gradient, state, params)
    return optax.apply_updates(params, updates), state, losses.mean()


@wrong("0.6", "`optimizer.init`")
def starts_the_state_afresh(losses_of, optimizer, params, state, batch):
    loss, gradient = loss_and_gradient(losses_of, params, batch)
    updates, state = optimizer.update(gradient, optimizer.init(params), params)
    return optax.apply_updates(params, updates), state, loss


@wrong("0.6", "minus sign")
def subtracts_the_updates(losses_of, optimizer, params, state, batch):
    loss, gradient = loss_and_gradient(losses_of, params, batch)
    updates, state = optimizer.update(gradient, state, params)
    return jax.tree.map(jnp.subtract, params, updates), state, loss


@wrong("0.6", "under `jit`")
def returns_a_python_float(losses_of, optimizer, params, state, batch):
    loss, gradient = loss_and_gradient(losses_of, params, batch)
    updates, state = optimizer.update(gradient, state, params)
    return optax.apply_updates(params, updates), state, float(loss)
