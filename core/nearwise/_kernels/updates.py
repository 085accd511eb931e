"""The LogDet updates, on a factor of the metric.

A factor F has one row for each coordinate, padded as `simd` asks, and stands for
M = FF', which is therefore never indefinite. The image of a difference z is w = z'F, and its
squared distance is |w|^2. Every update scales the metric along one image.
"""

import math

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array, add_scaled, dot, multiply, stretch


@inline_kernel
def measure(factor: Array, difference: Array, image: Array) -> float:
    """Write the image of a difference, and return its squared distance z'Mz."""
    multiply(difference, factor, image)
    return dot(image, image)


@kernel
def rank_one_update(factor: Array, image: Array, squared: float, ratio: float) -> float:
    """Multiply one squared distance by `ratio`, with the least LogDet change to the metric.

    F += kappa (Fw) w', where kappa = (sqrt(ratio) - 1) / |w|^2. Returns kappa. In terms of the
    matrix, M^-1 += t zz' is the ratio 1 / (1 + t z'Mz).
    """
    kappa = (math.sqrt(ratio) - 1.0) / squared
    stretch(factor, kappa, image)
    return kappa


@kernel
def ldml_update(factor: Array, near: Array, far: Array, eta: float) -> None:
    """Apply M^-1 += eta (pp' - qq'), the triplet update of Mei et al. (2014).

    `near` and `far` are the images of p and q, and `far` is overwritten. The metric stays
    positive definite whenever eta < 1 / q'Mq.
    """
    a = dot(near, near)
    if a > 0.0:
        kappa = rank_one_update(factor, near, a, 1.0 / (1.0 + eta * a))
        add_scaled(far, kappa * dot(far, near), near)  # The image of q after the pull.
    b = dot(far, far)
    if b > 0.0:
        rank_one_update(factor, far, b, 1.0 / (1.0 - eta * b))


@inline_kernel
def ldml_outcome(a: float, b: float, c: float, eta: float) -> tuple[float, float]:
    """Return a = p'Mp and b = q'Mq as they will be after `ldml_update`, given c = p'Mq."""
    area = max(0.0, eta * a * b - eta * c * c)
    shrink = 1.0 + eta * (a - b - area)
    return (a - area) / shrink, (b + area) / shrink


@inline_kernel
def itml_ratio(squared: float, bound: float, slack: float) -> float:
    """Return the ratio of one ITML projection on a fresh constraint (Davis et al. 2007).

    The new squared distance d satisfies 1/d = (1/squared + slack/bound) / (1 + slack).
    """
    return (1.0 + slack) / (1.0 + slack * squared / bound)


@inline_kernel
def lego_ratio(squared: float, target: float, eta: float) -> float:
    """Return the ratio that minimises D(X, M) + eta/2 (z'Xz - target)^2 (Jain et al. 2008)."""
    h = eta * target * squared - 1.0
    root = math.sqrt(h * h + 4.0 * eta * squared * squared)
    # The two forms are equal; each avoids cancellation on its own side.
    return (h + root) / (2.0 * eta * squared * squared) if h >= 0.0 else 2.0 / (root - h)
