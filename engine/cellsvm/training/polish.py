"""The exact form of parallel SMO: the cells' solutions start one solve on all the rows."""

import math
import time
from dataclasses import replace

import numpy as np

from cellsvm.core.rows import Distinct
from cellsvm.scorers.expansion import Expansion, Support
from cellsvm.search.cell import Cell
from cellsvm.search.lattice import Spot
from cellsvm.solvers.backend import Backend
from cellsvm.training.planning import Plan

TIGHTENING = 0.01  # a gap of tol bounds the loss; reaching the optimum itself takes a tighter one


def polish(
    plan: Plan, cells: Expansion, rows: Distinct, spot: Spot, backend: Backend
) -> tuple[Expansion, list[str]]:
    """The unsplit model and any warning; or the cells' model, if the time limit leaves no room to finish."""
    (machine,) = plan.machines
    rows = replace(rows, features=machine.space.place(rows.features))
    deadline = machine.budget.deadline or math.inf
    out_of_time = cells, ["The time limit left no room to polish, so this is the cells' model."]
    if machine.budget.affordable_rows(len(rows), deadline - time.time()) < len(rows):
        return out_of_time
    whole = Cell(rows, np.zeros(len(rows), bool), machine.problem, replace(machine.folding, count=1), backend)
    by_number = np.argsort(whole.rows.number)
    numbers, guess = whole.rows.number[by_number], np.zeros((machine.problem.outputs, len(whole)))
    for support in cells.cells:
        points = whole.point[by_number[np.searchsorted(numbers, support.numbers)]]
        for term in support.terms:
            guess[np.ix_(term.outputs, points[term.rows])] += term.coefficients
    kernel, cost = machine.lattice.kernel_at(spot, whole.spread), machine.lattice.costs.values[spot[1]]
    tol = plan.config.tol * TIGHTENING
    batch = [
        block.request(
            kernel, cost, tol, deadline, guess=guess[block.task.outputs][:, block.task.members], clipped=False
        )
        for block in whole.blocks
    ]
    solutions = backend.solve(batch)
    converged = all(solution.converged for solution in solutions)
    if not converged and time.time() > deadline:
        return out_of_time
    terms = whole.terms(kernel, [solution.coefficients[:, 0] for solution in solutions])
    support = Support.among(whole.features, whole.rows.number[whole.first_row], terms)
    warnings = [] if converged else ["The polishing solve did not converge."]
    return Expansion.of_one_cell(machine.space, whole.intercept, support), warnings
