"""Matrix products in float32 or bfloat16, in the form that each platform runs fastest."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.experimental.layout import Layout, with_layout_constraint

# With fewer multiplications, a kernel's float32 gradient gains less from a transposed copy than compiling one costs.
_WORTH_TRANSPOSING = 50_000_000


def precision(dtype: str) -> lax.Precision | None:
    """Returns the precision for products in `dtype`. Without it, accelerators round the inputs of float32 products."""
    return lax.Precision.HIGHEST if dtype == "float32" else None


def product(x: Array, kernel: Array, dtype: str) -> Array:
    """Returns `x` [..., inputs] times `kernel` [inputs, outputs], both rounded to `dtype`. A CPU returns float32."""
    if dtype == "bfloat16" and jax.default_backend() == "cpu":
        flat = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
        return _cpu_product(flat, kernel).reshape(*x.shape[:-1], -1)
    if _transposes(dtype, x.size * kernel.shape[1]):
        return _cpu_float32_product(x.astype(dtype), kernel.astype(dtype))
    return jnp.dot(x.astype(dtype), kernel.astype(dtype), precision=precision(dtype))


def kernel_gradient(x: Array, gradient: Array, dtype: str) -> Array:
    """Returns the kernel's float32 gradient [inputs, outputs] in a `product` of `x` whose result has `gradient`."""
    x, gradient = x.reshape(-1, x.shape[-1]), gradient.reshape(-1, gradient.shape[-1])
    if dtype == "bfloat16" and jax.default_backend() == "cpu":
        return _rounded("ir,ro->io", _transposed(x.astype(dtype)), gradient)
    x, gradient = x.astype(dtype), gradient.astype(dtype)
    if _transposes(dtype, x.size * gradient.shape[1]):
        return _transposed(x) @ gradient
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


def _transposes(dtype: str, multiplications: int) -> bool:
    is_large = isinstance(multiplications, int) and multiplications >= _WORTH_TRANSPOSING  # an export's are symbolic
    return dtype == "float32" and is_large and jax.default_backend() == "cpu"


# XLA's fast CPU kernels need a left operand that is not transposed, and that of a kernel's gradient is. With a
# transposed copy, the gradient takes as little as half the time.
@jax.custom_jvp
def _cpu_float32_product(x: Array, kernel: Array) -> Array:
    return jnp.dot(x, kernel, precision=precision("float32"))


def _float32_tangent(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (x, kernel), (by_x, by_kernel) = primals, tangents
    result, parts = x @ kernel, []
    if not isinstance(by_x, SymbolicZero):
        parts.append(by_x @ kernel)
    if not isinstance(by_kernel, SymbolicZero):
        parts.append(jnp.einsum("ir,io->ro", _transposed(x.reshape(-1, len(kernel))), by_kernel).reshape(result.shape))
    return result, sum(parts[1:], parts[0])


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
    return _rounded("cp,pw->cw", gradient, table), _rounded("pc,cw->pw", _transposed(gradient.astype(x.dtype)), x)


def _transposed(matrix: Array) -> Array:
    # Without the constraint, the transposition would be folded back into the product.
    return with_layout_constraint(matrix.T, Layout((0, 1)))


def _rounded(spec: str, left: Array, right: Array) -> Array:
    return jnp.einsum(spec, left.astype(jnp.bfloat16), right.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


_cpu_float32_product.defjvp(_float32_tangent, symbolic_zeros=True)
_cpu_product.defvjp(_forward, _backward)
_cpu_scores.defvjp(lambda x, table: (_cpu_scores(x, table), (x, table)), _scores_backward)
