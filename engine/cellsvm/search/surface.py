"""The search surface: a row for each candidate, pooled over the cells that solved it."""

import math
from collections.abc import Sequence
from typing import Literal

from cellsvm.problems.problem import Problem
from cellsvm.search.lattice import Lattice, Spot
from cellsvm.search.trials import Outcome
from cellsvm_schema.report import Candidate


def geometric_mean(values: Sequence[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values)) if values else 1.0


def gamma_at(lattice: Lattice, spot: Spot, spreads: Sequence[float]) -> float | None:
    return (
        None
        if lattice.kernel.name in ("callable", "linear")
        else lattice.kernel_at(spot, geometric_mean(spreads)).gamma
    )


def cost_at(lattice: Lattice, spot: Spot, problem: Problem) -> float:
    """Rounded, so that a C which the user gave comes back as it was."""
    return float(f"{lattice.costs.values[spot[1]] * problem.cost_unit:.15g}")


def surface(
    stage: Literal["pilot", "cells"],
    space: str,
    problem: Problem,
    lattice: Lattice,
    cells: Sequence[tuple[float, int, list[Outcome]]],
) -> list[Candidate]:
    """`cells` has each one's typical distance, its scored rows and its outcomes."""
    by_spot: dict[Spot, list[tuple[float, int, Outcome]]] = {}
    for spread, rows, outcomes in cells:
        for outcome in outcomes:
            by_spot.setdefault(outcome.spot, []).append((spread, rows, outcome))
    candidates = []
    for spot, solved in sorted(by_spot.items()):
        scored = sum(rows for _, rows, _ in solved)
        loss = sum(rows * outcome.loss for _, rows, outcome in solved) / scored if scored else math.nan
        gap = max(outcome.gap for *_, outcome in solved)
        candidates.append(
            Candidate(
                stage=stage,
                space=space,
                training_loss=problem.loss,
                kernel=lattice.kernel.name,
                gamma=gamma_at(lattice, spot, [spread for spread, *_ in solved]),
                C=cost_at(lattice, spot, problem),
                loss=loss if math.isfinite(loss) else None,
                gap=gap if math.isfinite(gap) else None,
                converged=all(outcome.converged for *_, outcome in solved),
                cells=len(solved),
            )
        )
    return candidates
