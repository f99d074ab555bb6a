"""The exact form of parallel SMO: the cells' solutions start one solve on all the rows."""

import math
import time
from dataclasses import replace

import numpy as np

from cellsvm.backend import Backend
from cellsvm.cells.routers import fit_router
from cellsvm.expansion import CellModel, Expansion
from cellsvm.rows import Distinct
from cellsvm.search.cell import Cell
from cellsvm.search.lattice import Spot
from cellsvm.training.planning import Plan

TIGHTENING = 0.01  # a gap of tol bounds the loss; reaching the optimum itself takes a tighter one


def polish(
    plan: Plan, cells: Expansion, rows: Distinct, spot: Spot, backend: Backend
) -> tuple[Expansion, list[str]]:
    """The unsplit model and any warning; or the cells' model, if the time limit leaves no room to finish."""
    deadline = plan.budget.deadline or math.inf
    out_of_time = cells, ["The time limit left no room to polish, so this is the cells' model."]
    if plan.budget.affordable_rows(len(rows), deadline - time.time()) < len(rows):
        return out_of_time
    whole = Cell(rows, np.zeros(len(rows), bool), plan.problem, replace(plan.folding, count=1), backend)
    by_number = np.argsort(whole.rows.number)
    point_of_vector = whole.point[by_number[np.searchsorted(whole.rows.number[by_number], cells.numbers)]]
    guess = np.zeros((plan.problem.outputs, len(whole)))
    for term in cells.terms:
        guess[np.ix_(term.outputs, point_of_vector[term.rows])] += term.coefficients
    kernel, cost = plan.lattice.kernel_at(spot, whole.spread), plan.lattice.costs.values[spot[1]]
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
    support = np.unique(np.concatenate([point_of_vector[:0], *(term.rows for term in terms)]))
    positions = np.searchsorted(support, np.arange(len(whole)))
    model = CellModel(whole.intercept, terms).renumbered(positions)
    router = fit_router("none", whole.features[:1], 1, 0, 0)
    numbers = whole.rows.number[whole.first_row[support]]
    warnings = [] if converged else ["The polishing solve did not converge."]
    return Expansion(whole.features[support], numbers, router, [model], []), warnings
