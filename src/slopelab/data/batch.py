"""Batches: many fits of the same shape, computed together along a leading axis.

A batch of n members has the same classes as one fit. Each array gains a leading axis of length n,
and each scalar is either shared or an array of shape (n,). One fit has the batch shape (), so
code that indexes from the last axis serves both.

The members must agree on every branch and shape. `get_uniform` raises `NonUniformBatchError` if
they do not, and the caller then repeats the step on each part of the batch.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from itertools import repeat
from typing import Any

import numpy as np

from slopelab.data.arrays import Array

ATOMIC_TYPES = {str, int, float, bool, bytes, type(None)}


class SharedByBatch:
    """A marker for classes whose instances are common to all members, and have no batch axis."""


class NonUniformBatchError(Exception):
    """A request to divide a batch by `keys`, or into single fits if `keys` is None."""

    def __init__(self, keys: Array | None = None) -> None:
        super().__init__("The members of the batch need different code paths.")
        self.keys = keys


def is_batched(value: Any, ndim: int = 0) -> bool:
    """Return whether `value`, which has `ndim` axes in one fit, has a batch axis."""
    return getattr(value, "ndim", 0) > ndim


def get_uniform(value: Any, ndim: int = 0) -> Any:
    """Return the members' common `value` of `ndim` axes, or raise `NonUniformBatchError`."""
    if not is_batched(value, ndim):
        return value
    if (value != value[0]).any():
        raise NonUniformBatchError(value)
    return value[0] if ndim else value.item(0)


def require_unbatched(value: Any, ndim: int = 0) -> None:
    """Guard code that handles only one fit, in which `value` has `ndim` axes."""
    if is_batched(value, ndim):
        raise NonUniformBatchError


def any_member(value: Any) -> bool:
    """Return whether the scalar `value` is true for any member."""
    return bool(value.any() if is_batched(value) else value)


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `np.where` of scalars, which stay Python objects for one fit."""
    if is_batched(condition):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def as_column(value: Any, ndim: int = 1) -> Any:
    """Return the scalar `value` in a form that broadcasts against arrays of `ndim` axes."""
    return value.reshape(-1, *(1,) * ndim) if is_batched(value) else value


def to_scalar(value: Any) -> Any:
    """Return a Python scalar for one fit, and a batch's array unchanged."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def to_optional(value: Any) -> Any:
    """Return `to_scalar(value)`, with None in place of NaN and infinity."""
    return select(np.isfinite(value), to_scalar(value), None)


def map_members(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the scalar `value` of each member."""
    return np.array(list(map(function, value.tolist()))) if is_batched(value) else function(value)


def take_members[T](batch: T, indices: Array | int) -> T:
    """Return the members of `batch` at `indices`, with their cached properties.

    An integer index gives one fit, without a batch axis.
    """
    results: dict[int, Any] = {}  # by id, so that aliases are preserved

    def take(value: Any) -> Any:
        if type(value) in ATOMIC_TYPES or isinstance(value, SharedByBatch) or callable(value):
            return value
        if id(value) not in results:
            results[id(value)] = take_uncached(value)
        return results[id(value)]

    def take_uncached(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.item(indices) if value.ndim == 1 and is_single else value[indices]
        if isinstance(value, list | tuple):
            return _get_constructor(value)(map(take, value))
        if isinstance(value, dict):
            return {key: take(element) for key, element in value.items()}
        if not hasattr(value, "__dict__"):
            return value
        clone = object.__new__(type(value))
        vars(clone).update(take(vars(value)))
        return clone

    is_single = isinstance(indices, int)
    return take(batch)


def unstack_members[T](batch: T, count: int) -> list[T]:
    """Return each of the `count` members of `batch`, a tree of dataclasses, as one fit."""
    return list(_unstack(batch, count))


def _unstack(value: Any, count: int) -> Iterable[Any]:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.ndim == 1 else value
    if isinstance(value, list | tuple):
        children, construct = value, _get_constructor(value)
    elif is_dataclass(value) and not isinstance(value, SharedByBatch):
        children, construct = [getattr(value, field.name) for field in fields(value)], None
    else:
        children, construct = (), None
    columns = [_unstack(child, count) for child in children]
    if all(isinstance(column, repeat) for column in columns):
        return repeat(value, count)
    if construct:
        return map(construct, zip(*columns, strict=True))
    return map(type(value), *columns, strict=True)


def _get_constructor(sequence: Any) -> Callable[[Iterable[Any]], Any]:
    """Return the function that builds a list, tuple or named tuple like `sequence`."""
    return getattr(sequence, "_make", type(sequence))
