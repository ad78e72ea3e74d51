"""Matrix products in float32 or bfloat16, in the form that each platform runs fastest."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint


def precision(dtype: str) -> lax.Precision | None:
    """Returns the precision for products in `dtype`. Without it, accelerators round the inputs of float32 products."""
    return lax.Precision.HIGHEST if dtype == "float32" else None


def product(x: Array, kernel: Array, dtype: str) -> Array:
    """Returns `x` [..., inputs] times `kernel` [inputs, outputs], both rounded to `dtype`. A CPU returns float32."""
    if dtype == "bfloat16" and jax.default_backend() == "cpu":
        flat = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
        return _cpu_product(flat, kernel).reshape(*x.shape[:-1], -1)
    return jnp.dot(x.astype(dtype), kernel.astype(dtype), precision=precision(dtype))


def kernel_gradient(x: Array, gradient: Array, dtype: str) -> Array:
    """Returns the kernel's float32 gradient [inputs, outputs] in a `product` of `x` whose result has `gradient`."""
    x, gradient = x.reshape(-1, x.shape[-1]), gradient.reshape(-1, gradient.shape[-1])
    if dtype == "bfloat16" and jax.default_backend() == "cpu":
        return _rounded("ir,ro->io", _transposed(x), gradient)
    x, gradient = x.astype(dtype), gradient.astype(dtype)
    return jnp.einsum("ri,ro->io", x, gradient, precision=precision(dtype), preferred_element_type=jnp.float32)


def vocabulary_scores(x: Array, table: Array, dtype: str) -> Array:
    """Returns the float32 products [count, pieces] of `x` [count, width] with each row of `table` [pieces, width]."""
    if dtype == "bfloat16" and jax.default_backend() == "cpu":
        return _cpu_scores(x, table)
    return jnp.einsum(
        "cw,pw->cp",
        x.astype(dtype),
        table.astype(dtype),
        precision=precision(dtype),
        preferred_element_type=jnp.float32,
    )


# XLA uses a CPU's bfloat16 instructions only for a product with a float32 result whose left operand is not transposed.
# The gradients that JAX derives have neither property.
@jax.custom_vjp
def _cpu_product(x: Array, kernel: Array) -> Array:
    return _rounded("ri,io->ro", x, kernel)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _rounded("ri,io->ro", x, kernel), (x, kernel)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    return _rounded("ro,io->ri", gradient, kernel), kernel_gradient(x, gradient, "bfloat16")


@jax.custom_vjp
def _cpu_scores(x: Array, table: Array) -> Array:
    return _rounded("cw,pw->cp", x, table)


def _scores_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, table = saved
    return _rounded("cp,pw->cw", gradient, table), _rounded("pc,cw->pw", _transposed(gradient), x)


def _transposed(matrix: Array) -> Array:
    # Without the constraint, the transposition would be folded back into the product.
    return with_layout_constraint(matrix.astype(jnp.bfloat16).T, Layout((0, 1)))


def _rounded(spec: str, left: Array, right: Array) -> Array:
    return jnp.einsum(spec, left.astype(jnp.bfloat16), right.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


_cpu_product.defvjp(_forward, _backward)
_cpu_scores.defvjp(lambda x, table: (_cpu_scores(x, table), (x, table)), _scores_backward)
