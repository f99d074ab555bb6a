"""Puts the trained members together as a blend."""

from dataclasses import dataclass, field, replace

import numpy as np

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.problems.problem import Problem
from cellsvm.scorers.blend import Blend, Member, soft_logits
from cellsvm.scorers.expansion import Expansion
from cellsvm.scorers.scorer import Scorer
from cellsvm.search.lattice import Spot
from cellsvm.solvers.backend import Backend
from cellsvm.training.machines import Machine
from cellsvm.training.mixtures import Mixture, best_softness, fit_mixture, own_loss
from cellsvm.training.parts import CellLog, HeldOut
from cellsvm.training.planning import Plan
from cellsvm.training.product import newton_step
from cellsvm.training.recurrence import evidence_weights, recurring_shares, without_one_copy
from cellsvm.training.text_member import fit_text_member
from cellsvm_schema import report


@dataclass(frozen=True)
class Trained:
    machine: Machine
    expansion: Expansion
    held_out: HeldOut
    logs: list[CellLog]
    spot: Spot  # that most cells chose


@dataclass(frozen=True)
class Assembled:
    scorer: Scorer
    held_out: HeldOut  # only rows whose targets nothing in the scorer was learned from
    machines: list[Trained]  # that the scorer holds
    members: list[report.Member] = field(default_factory=list)
    unjudged: Distinct | None = None  # more rows of the sample


@dataclass(frozen=True)
class _Candidate:
    member: Member
    trained: Trained | None
    held_out: Doubles  # these three are as `Blend.member_scores` gives them
    fitted: Doubles
    recurring: Doubles  # with one copy of the row left out, and its other copies in


def blend(plan: Plan, machines: list[Trained], rows: Distinct, backend: Backend, pool: Pool) -> Assembled:
    """`rows` are validated ones."""
    assert plan.additive
    problem = replace(plan.problem, odds=())
    for own in machines:
        rows = rows[np.isin(rows.number, own.held_out.rows.number)]
    held_out, fitted = plan.additive.scores(rows, backend, pool)
    candidates = [_Candidate(Member("additive", plan.additive.whole), None, held_out, fitted, held_out)]
    is_audited = plan.split.is_audited(rows)
    if plan.encoder.text_scores and plan.config.kernel == "auto" and len(rows):
        candidates.append(_text_candidate(plan, problem, rows, backend, pool))
    candidates += pool.map(lambda own: _candidate(own, rows, is_audited, candidates[0]), machines)

    mixture, judged = _mix(problem, candidates, rows, is_audited)
    is_sure = recurring_shares(rows) == 1
    mixture = mixture.recentred(
        problem, [np.where(is_sure, own.fitted, own.held_out) for own in candidates], rows
    )
    mixture = replace(mixture, intercept=mixture.intercept + np.log(plan.problem.odds or 1))
    scores, fitted = (
        mixture.scores([getattr(own, name) for own in candidates]) for name in ("held_out", "fitted")
    )
    is_kept = mixture.weights > 0
    is_kept |= [plan.kept_members is None or own.member.name in plan.kept_members for own in candidates]
    is_kept[0] |= any(own.member.corrects for own, keeps in zip(candidates, is_kept, strict=True) if keeps)
    kept = [own for own, keeps in zip(candidates, is_kept, strict=True) if keeps]
    judges = rows[judged]
    losses = pool.map(lambda own: own_loss(problem, own.held_out[:, judged], judges), candidates)
    members = [
        report.Member(
            name=own.member.name,
            weight=weight / mixture.weights.sum(),
            loss=loss,
            seconds=plan.notes.seconds.get(own.member.name, 0)
            + sum(log.seconds for log in (own.trained.logs if own.trained else ())),
        )
        for own, weight, loss in zip(candidates, mixture.weights, losses, strict=True)
    ]
    scorer = Blend([own.member for own in kept], mixture.weights[is_kept], mixture.intercept)
    held = HeldOut(rows, scores, fitted)[judged]
    return Assembled(scorer, held, [own.trained for own in kept if own.trained], members, rows[~judged])


def _text_candidate(plan: Plan, problem: Problem, rows: Distinct, backend: Backend, pool: Pool) -> _Candidate:
    scorer = fit_text_member(plan.encoder, problem, rows)
    scores = scorer.scores(rows.features, backend, pool)
    softness = best_softness(problem, scores, rows) if problem.classes else None
    scores = scores if softness is None else soft_logits(scores, softness)
    return _Candidate(Member("text", scorer, softness=softness), None, scores, scores, scores)


def _candidate(trained: Trained, rows: Distinct, is_audited: Flags, additive: _Candidate) -> _Candidate:
    machine, held = trained.machine, trained.held_out
    held, problem = held[np.isin(held.rows.number, rows.number)], machine.problem
    y, corrects = problem.targets(rows.target), machine.name == "product"
    if corrects:
        y = additive.held_out + newton_step(problem, rows.target, additive.held_out)[0]
    recurring = (
        without_one_copy(rows, y, held.scores, held.fitted) if problem.loss == "squared" else held.scores
    )
    scores, softness = [held.scores, held.fitted, recurring], None
    if problem.classes and not corrects:
        judged = held[is_audited] if machine.is_learned else held
        softness = best_softness(problem, judged.scores, judged.rows)
        scores = [soft_logits(own, softness) for own in scores]
    return _Candidate(Member(machine.name, trained.expansion, corrects, softness), trained, *scores)


def _mix(
    problem: Problem, candidates: list[_Candidate], rows: Distinct, is_audited: Flags
) -> tuple[Mixture, Flags]:
    """Also the rows that it can be judged on. A member that has learned from the others comes last."""
    weight, share = evidence_weights(rows), recurring_shares(rows)
    # A row that recurs in training stands partly for later rows that will, and partly for new ones.
    weights = np.column_stack([weight * (1 - share), weight * share])
    row, recurs = np.nonzero(weights)
    target, weight, last = rows.target[row], weights[row, recurs], candidates[-1].trained
    scores = [
        np.where(recurs, np.where(share == 1, own.fitted, own.recurring)[:, row], own.held_out[:, row])
        for own in candidates
    ]
    if not (last and last.machine.is_learned):
        return fit_mixture(problem, scores, target, weight), np.ones(len(rows), bool)
    some = is_audited[row]
    mixture = fit_mixture(problem, [own[:, some] for own in scores], target[some], weight[some])
    if not mixture.weights[-1]:
        mixture, judged = _mix(problem, candidates[:-1], rows, is_audited)
        return replace(mixture, weights=np.append(mixture.weights, 0)), judged
    if problem.classes:  # the other rows flatter it, so they can only be believed where they ask for doubt
        (doubt,) = np.minimum(fit_mixture(problem, [mixture.scores(scores)], target, weight).weights, 1)
        mixture = replace(mixture, weights=doubt * mixture.weights, intercept=doubt * mixture.intercept)
    return mixture, is_audited
