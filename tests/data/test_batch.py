from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest

from slopelab.data.batch import (
    NonUniformBatchError,
    SharedByBatch,
    get_uniform,
    take_members,
    to_optional,
    unstack_members,
)


@dataclass(frozen=True)
class Grid(SharedByBatch):
    points: np.ndarray


@dataclass(frozen=True)
class Fit:
    grid: Grid
    theta: np.ndarray
    costs: list

    @cached_property
    def intercept(self):
        return self.theta[..., 0]


def make_batch():
    costs = to_optional(np.array([1.0, np.nan, 3.0]))
    return Fit(Grid(np.arange(7)), np.arange(6.0).reshape(3, 2), [costs, 0.5])


def test_get_uniform_reports_the_keys_of_members_that_differ():
    with pytest.raises(NonUniformBatchError) as error:
        get_uniform(np.array([True, False, True]))
    assert error.value.keys.tolist() == [True, False, True]


def test_take_members_indexes_cached_properties_and_keeps_aliases():
    batch = make_batch()
    assert batch.intercept.tolist() == [0, 2, 4]
    first, second = take_members((batch, batch), np.array([2, 0]))
    assert vars(first)["intercept"].tolist() == [4, 0]
    assert first.grid is batch.grid
    assert second is first


def test_unstack_members_gives_python_scalars_and_repeats_shared_values():
    batch = make_batch()
    members = unstack_members(batch, 3)
    assert [member.costs for member in members] == [[1.0, 0.5], [None, 0.5], [3.0, 0.5]]
    assert members[1].theta.tolist() == [2, 3]
    assert members[2].grid is batch.grid
