"""Which candidates to solve: all of them (`grid`), or only those that may still win (`race`)."""

from cellsvm.core.pool import Pool
from cellsvm.search.lattice import Spot
from cellsvm.search.trials import Fit, Trials

LOOSENESS = 10.0  # a race compares candidates at this multiple of tol, and finishes only the winner
EXACTNESS = 0.01
WORTHWHILE = 0.005  # the share by which the loss must fall for a race to go on that way
WORTHWHILE_ERRORS = 0.015  # the hinge is judged by a smoothed count of errors, which is noisier
NOISIER = 2.0  # times the loss in the pilot
ROUNDED = 0.1  # the share of the loss
REACH = 3  # steps along C for which a loss may be hoped to go on falling as fast as it did
STRIDE = 5  # a race's first moves along gamma are this fraction of the axis


def search_grid(trials: Trials, pool: Pool) -> None:
    """Solves every point, C rising along each gamma, and extends an axis while the winner is on its edge."""
    lattice = trials.lattice
    gammas, costs = list(lattice.gammas.proper), list(lattice.costs.proper)

    if trials.deadline < float("inf") or not any(cell.scored.any() for cell in trials.cells):
        trials.run(lattice.start)  # so that a sensible model exists if the grid is cut short
    pool.map(
        lambda gamma: trials.follow(gamma, costs),
        sorted(gammas, key=lambda gamma: abs(gamma - lattice.gammas.start)),
    )
    while not trials.is_over:
        gamma, cost = trials.best.outcome.spot
        wider = [g for g in (gamma - 1, gamma + 1) if g not in gammas and lattice.holds((g, cost))]
        longer = [c for c in (cost - 1, cost + 1) if c not in costs and lattice.holds((gamma, c))]
        if not wider and not longer:
            return
        pool.map(
            lambda path: trials.follow(*path),
            [*((g, longer) for g in gammas), *((g, sorted(costs + longer)) for g in wider)],
        )
        gammas, costs = gammas + wider, costs + longer


def _improves(trials: Trials, fit: Fit, on: Fit) -> bool:
    share = WORTHWHILE_ERRORS if trials.cells[0].problem.loss == "hinge" else WORTHWHILE
    return fit.outcome.loss < on.outcome.loss * (1 - share)


def _may_beat(rival: Fit | None, fit: Fit, behind: Fit) -> bool:
    """By going on from `behind` through `fit`. Towards its minimum a loss falls ever more slowly."""
    fall = abs(behind.outcome.loss - fit.outcome.loss)
    return rival is None or fit.outcome.loss - REACH * fall < rival.outcome.loss


def _walk(
    trials: Trials, best: Fit, direction: int, looseness: float, rival: Fit | None = None
) -> tuple[Fit, Fit]:
    """Follows C one way from `best` for as long as the loss falls. Also returns the last fit tried."""
    gamma, fit = best.outcome.spot[0], best
    while not trials.is_over and trials.lattice.holds(following := (gamma, best.outcome.spot[1] + direction)):
        fit = trials.run(following, best, looseness)
        if not _improves(trials, fit, best):
            break
        behind, best = best, fit
        if not _may_beat(rival, best, behind):
            break
    return best, fit


def _climb(trials: Trials, spot: Spot, rival: Fit | None = None) -> Fit | None:
    """The best C at one gamma: up from `spot` while the loss falls, or else down."""
    gamma, cost = spot
    cost = min(max(cost, 0), len(trials.lattice.costs.values) - 1)
    if trials.is_over or not trials.lattice.holds((gamma, cost)):
        return None
    first = trials.run((gamma, cost), looseness=LOOSENESS)
    best, above = _walk(trials, first, 1, LOOSENESS, rival)
    if best is first and (above is first or _may_beat(rival, first, above)):
        best, _ = _walk(trials, first, -1, LOOSENESS, rival)
    return best


def search_race(trials: Trials, pool: Pool, start: Spot) -> None:
    """Hill-climbs over gamma, with a short walk along C at each. A narrower kernel wants a smaller C."""
    best = _climb(trials, start)
    assert best is not None
    stride = max(len(trials.lattice.gammas.proper) // STRIDE, 1)

    def go(best: Fit, ways: list[int]) -> Fit:
        """Tries these directions together, and follows the best while it improves."""
        gamma, cost = best.outcome.spot
        fits = pool.map(lambda way: _climb(trials, (gamma + way * stride, cost - way), best), ways)
        better = [
            (fit.outcome.loss, way, fit)
            for way, fit in zip(ways, fits, strict=True)
            if fit and _improves(trials, fit, best)
        ]
        if not better:
            return best
        _, way, winner = min(better)
        return go(winner, [way])

    if trials.cells[0].problem.loss != "hinge":
        go(best, [1, -1])
    elif go(best, [-1]) is best:  # narrow kernels have the most support vectors, so they are tried last
        go(best, [1])


def refine(trials: Trials, start: Spot, expected_loss: float | None) -> None:
    """Solves at the pilot's choice. Smaller Cs are tried where that proves far noisier, or rounding shows."""
    best = trials.run(start)
    is_noisier = expected_loss is not None and best.outcome.loss >= NOISIER * expected_loss
    is_rounded = trials.cells[0].folds.leave_one_out and best.outcome.gap > min(
        ROUNDED * best.outcome.loss, trials.tol
    )
    if is_noisier or is_rounded:
        _walk(trials, best, -1, looseness=1.0)


def finish(trials: Trials) -> Fit:
    """The winner, solved to the full tolerance."""
    best = trials.best
    (cell,) = trials.cells
    # A gap of tol is coarse beside what a quadratic loss achieves on clean data, and exactness is cheap.
    looseness = EXACTNESS if cell.problem.is_quadratic and not cell.folds.leave_one_out else 1.0
    if best.outcome.gap <= trials.tol * looseness or trials.is_late or not best.outcome.converged:
        return best
    return trials.run(best.outcome.spot, best, looseness)
