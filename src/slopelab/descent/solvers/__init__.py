"""Solvers, which generate the iterates that `loop.run_descent` monitors."""

from slopelab.data.arrays import Array
from slopelab.descent.objective import Objective
from slopelab.descent.quadratic.objective import QuadraticObjective
from slopelab.descent.settings import DescentSettings
from slopelab.descent.solvers.base import Solver
from slopelab.descent.solvers.fixed_steps import FixedStepSolver, QuadraticFixedStepSolver
from slopelab.descent.solvers.newton import NewtonSolver
from slopelab.descent.solvers.smoothed_newton import SmoothedNewtonSolver
from slopelab.descent.solvers.working_set import WorkingSetSolver


def select_solver(objective: Objective, start: Array, settings: DescentSettings) -> Solver:
    """Return a fixed-step solver, or a Newton solver if J is not quadratic and settings allow."""
    if isinstance(objective, QuadraticObjective) and objective.quadratic_form:
        return QuadraticFixedStepSolver(objective, start, settings)
    if not settings.is_automatic:
        return FixedStepSolver(objective, start, settings)
    return select_newton_solver(objective, start)


def select_newton_solver(objective: Objective, start: Array) -> Solver:
    """Return the variant of Newton's method that suits the loss of `objective`."""
    if isinstance(objective, QuadraticObjective):
        return WorkingSetSolver(objective, start)
    if objective.loss.is_nonsmooth:
        return SmoothedNewtonSolver(objective, start)
    return NewtonSolver(objective, start)
