"""A slice of the campaign, and proof that each of its checks can fail."""

import os
import time
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from campaign import any_qp, judge, tables
from campaign.__main__ import hunt, report
from campaign.cases import Case, draw
from campaign.truth import Program, Space
from conftest import IN_THE_NOTE, blobs, may_fall_short

import qpforms as qp


def test_a_slice_meets_every_requirement():
    assert report((seed, judge.examine(draw(seed, IN_THE_NOTE))) for seed in range(120))


@pytest.mark.parametrize("first", [0, 200, 600])
def test_any_qp_makes_no_false_claim(first):
    assert not [miss for seed in range(first, first + 42) for miss in any_qp.examine(seed).misses]


@pytest.mark.parametrize("seed", range(3))
def test_an_ordinary_table(seed):
    assert not judge.examine(tables.draw(seed), exact_seconds=0).misses


def test_the_other_four_programs_make_no_false_claim():
    cases = (draw(seed, list(qp.PROGRAMS)[6:]) for seed in range(120))
    misses = [miss for case in cases for miss in judge.examine(case).misses]
    # A far ball, or a fit that is exact at a huge C, has no certifiable rounding.
    assert {kind for kind, _ in misses} <= {"uncertified", "excused"} and len(misses) < 15


# Seeds that once failed: huge multipliers with RBF and given kernels, polynomials of timestamps,
# Gram matrices that are inseparable or give w = 0, a solver that ends with no status, and an
# interval of ρ that is narrower than one float.
@pytest.mark.parametrize(
    "seed", [126, 170, 185, 339, 411, 675, 1935, 2583, 3225, 3596, 4281, 4328, 10797, 19578]
)
def test_past_failures(seed):
    assert not judge.examine(draw(seed, IN_THE_NOTE)).misses


def misses(case, corrupt):
    program, found = Program(Space(case), case.program, case.value), judge.Findings()
    solution = corrupt(qp.solve(case.problem()))
    judge.judge_solution(program, judge.find_truth(program, found), solution, found)
    return {kind for kind, _ in found.misses}


def stretched(solution):
    classifier = replace(solution.classifier, w=solution.classifier.w * 1.001)
    return replace(solution, classifier=classifier)


def all_violate(solution):
    sets = solution.rows.sets._replace(violators=np.arange(12))
    return replace(solution, rows=replace(solution.rows, sets=sets))


@pytest.mark.parametrize(
    ("kernel", "function"),
    [("linear", None), ("rbf", qp.RBF(0.5)), ("polynomial", qp.Polynomial(2, 0.5, 1))],
)
def test_corrupted_solutions_are_caught(kernel, function):
    case = Case("soft_margin", *blobs(0, n=12), 1.0, kernel=kernel, function=function)
    assert misses(case, lambda s: s) == set()
    assert misses(case, stretched) == {"false optimal", "w_error too small"}
    assert misses(case, lambda s: replace(s, w_error=0.0)) == {"w_error too small"}
    assert misses(case, lambda s: replace(s, objective=s.objective + 1e-6)) == {"false optimal"}
    assert misses(case, all_violate) == {"wrong row sets"}
    assert misses(case, lambda s: replace(s, status="infeasible")) == {"false infeasible"}


def test_a_program_too_large_for_exact_mode_is_judged_by_duality():
    case = Case("soft_margin", *blobs(0, n=60), 1.0, kernel="rbf", function=qp.RBF(0.5))
    assert misses(case, lambda s: s) == set()
    assert misses(case, stretched) == {"false optimal"}


def test_an_optimum_of_an_infeasible_program_is_caught():
    case = Case("hard_margin", np.array([[0.0], [1], [2]]), np.array([1, -1, 1]), None)
    assert misses(case, lambda s: s) == set()
    assert misses(case, lambda s: replace(s, status="optimal")) == {"false optimal"}


def test_exact_mode_is_not_taken_on_trust():
    case = Case("one_class_c", *blobs(0, n=12), 1.0)
    program = Program(Space(case), case.program, case.value)
    answer, shrink = program.propose(None), 1 - Fraction(1, 10**40)
    assert program.verified(answer)
    for name in ("alpha", "w"):
        values = tuple(value * shrink for value in getattr(answer, name))
        assert program.verified(replace(answer, **{name: values})) is None


@may_fall_short
@pytest.mark.parametrize("program", ["one_class_nu", "one_class_c"])
@pytest.mark.parametrize(
    ("skew", "verdict"), [(None, "fails"), (1, "fails"), (0.1, "holds"), (None, "not_applicable")]
)
def test_corrupted_verdicts_are_caught(program, skew, verdict):
    X = np.array([[1.0], [2], [5], [6]])
    value = 0.5 if program == "one_class_nu" else 0.01
    case = Case(program, X, np.ones(4), value, check="auto", skew=skew)
    check, found = judge.run_check(case, qp.solve(case.problem())), judge.Findings()
    judge.judge_check(Space(case), check, skew is not None, found)
    assert not found.misses
    judge.judge_check(Space(case), replace(check, verdict=verdict), skew is not None, found)
    assert [kind for kind, _ in found.misses] == [f"false {verdict}"]


def misbehave(seed):
    return [lambda: time.sleep(60), lambda: os._exit(1), judge.Findings][seed]()


def test_hangs_and_crashes_are_caught(capsys):
    results = dict(hunt(range(3), jobs=1, timeout=1, job=misbehave))
    assert [[kind for kind, _ in results[seed].misses] for seed in range(3)] == [
        ["hang"],
        ["traceback"],
        [],
    ]
    assert not report(results.items())
    assert "seed 0: hang" in capsys.readouterr().out


def test_an_exception_is_caught():
    found = judge.examine(Case("one_class_c", np.array([[np.nan]]), np.ones(1), 1.0))
    assert [kind for kind, _ in found.misses] == ["traceback"]
