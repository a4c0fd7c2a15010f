"""Linear regression by gradient descent, as the textbook writes it.

A fit computes the same iterates with the faster algorithms in quadratic/.
X has a row for each of the m examples, and its first column is all ones.

>>> X = np.array([[1, 5], [1, 6], [1, 7], [1, 8], [1, 9]])
>>> y, theta = np.array([30, 40, 50, 60, 70]), np.array([1, 5])
>>> cost(theta, X, y), gradient(theta, X, y).tolist()
(123.0, [-14.0, -108.0])
>>> for _ in range(30_000):
...     theta = update(theta, 0.03, gradient(theta, X, y))
>>> theta.round(6).tolist()
[-20.0, 10.0]
"""

import numpy as np

from slopelab.data.arrays import Array


def h(theta: Array, X: Array) -> Array:
    """h(x) = θ₀ + θ₁x₁ + … + θₙxₙ"""
    return X @ theta


def cost(theta: Array, X: Array, y: Array) -> float:
    """J(θ) = 1/(2m) · Σ (h(x) − y)²"""
    return float(np.mean((h(theta, X) - y) ** 2) / 2)


def gradient(theta: Array, X: Array, y: Array) -> Array:
    """∇J(θ) = 1/m · Σ (h(x) − y) · x"""
    return (h(theta, X) - y) @ X / len(y)


def update(theta: Array, alpha: float, gradient: Array) -> Array:
    """θ ← θ − α∇J"""
    return theta - alpha * gradient
