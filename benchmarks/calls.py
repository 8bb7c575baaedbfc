"""Every public call against the work inside it, at three sizes, on generated data.

    python benchmarks/calls.py              # every line
    python benchmarks/calls.py plot path    # the lines whose names contain one of these words

Times are the least CPU time of a few runs, so set OMP_NUM_THREADS=1. The columns:

growth          The time at ten times the rows over that at the usual size, beside what the job
                needs: 10 for a pass, 100 for a kernel or a path, 1,000 for a factor of the kernel.
time over work  The call's time over that of the work in the last column, at each size. It is in
                brackets where the call takes under a millisecond.
gap             The larger of the growth over its need, and half the largest ratio that is not in
                brackets. Above 1, a call grows too fast or costs more than twice its work.
"""

import gc
import io
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from pathlib import Path
from unittest import mock

import cvxpy as cp
import flint
import numpy as np
import pandas
import scipy.sparse
from common import header, row
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from matplotlib import pyplot
from scipy.linalg.lapack import dpstrf
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import qpforms as qp
from qpforms import engine, plot
from qpforms.backends import calls
from qpforms.estimators import OneClassSVM, SoftMarginSVM
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
from qpforms.paths.changes import Event

C, NU, EPSILON = 0.7, 0.3, 0.1
# Small and usual numbers of rows. The third size is ten times the usual one.
MANY, SOME, FEW = (100, 10_000), (100, 400), (20, 100)
# A call that is quicker than this has its ratio shown in brackets, and is not ranked by it.
INSTANT = 1e-3


@dataclass
class Case:
    """Correlated, skewed, positive columns, in units from 0.1 to 100, with noisy labels."""

    n: int
    layout: str = "dense"
    kind: str = "linear"
    d: int = 12
    program: str = "soft_margin"

    def __post_init__(self):
        mixing, rng = np.random.default_rng(self.d), np.random.default_rng(self.n)
        d = 10 * self.d if self.layout == "sparse" else self.d
        latent = rng.normal(size=(self.n, d)) @ (np.eye(d) + mixing.normal(size=(d, d)) / d**0.5)
        X = np.exp(latent / 2) * 10 ** mixing.uniform(-1, 2, d)
        if self.layout == "sparse":
            X *= rng.random(X.shape) < 0.08
        scores = X / X.std(axis=0).clip(1e-9) @ mixing.normal(size=d)
        if self.program != "hard_margin":
            scores += 0.5 * scores.std() * rng.normal(size=self.n)
        self.targets = scores / scores.std()
        self.y = np.where(scores > np.quantile(scores, 0.65), 1, -1)
        self.gamma = 1 / X.var(axis=0).sum()
        kernels = {"rbf": qp.RBF(self.gamma), "poly": qp.Polynomial(2, self.gamma, 1)}
        self.kernel = kernels.get(self.kind)
        layouts = {"sparse": scipy.sparse.csr_array, "frame": pandas.DataFrame}
        self.X = layouts.get(self.layout, np.asarray)(X)

    def build(self):
        program = TABLE[self.program]
        values = [{"C": C, "nu": NU, "epsilon": EPSILON}[name] for name in program.parameters]
        labels = [self.y] * program.labelled + [self.targets] * program.regression
        return qp.build(self.program, self.X, *labels, *values, kernel=self.kernel)

    @cached_property
    def problem(self):
        return self.build()

    @cached_property
    def solution(self):
        return qp.solve(self.problem)

    @cached_property
    def path(self):
        limits = {"low": 0.05} if self.program == "one_class_nu" else {"high": 100}
        return qp.path(self.problem, **limits)

    def bare_solve(self):
        return engine.run(self.problem.statement.task(), engine.Settings())

    def array(self):
        return self.X.to_numpy() if self.layout == "frame" else self.X


def cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least(call):
    times = []
    while len(times) < 2 or (len(times) < 20 and sum(times) < 0.06):  # the first may compile
        start = cpu()
        call()
        times.append(cpu() - start)
    return min(times)


# Each function below takes a Case, and returns the times of the call and of its reference.


def rewritten(problem):
    constraints = [each.tree_copy() for each in problem.constraints]
    return cp.Problem(problem.objective.tree_copy(), constraints)


def factory(case):
    """a copy of X, and cvxpy's building of the same expressions"""
    problem = case.problem
    return least(case.build), least(lambda: (cp.Constant(case.array().copy()), rewritten(problem)))


def expressions(case):
    """a copy of X or a Cholesky factor of its kernel, and cvxpy's building of the expressions"""
    problem = case.problem

    def work():
        X = dpstrf(rbf_kernel(case.X, gamma=case.gamma))[0] if case.kernel else case.X.copy()
        return cp.Constant(X), rewritten(problem)

    return least(lambda: case.build().constraints), least(work)


def dual(case):
    """cvxpy's building of the same expressions"""
    found, X = qp.dual(case.problem), case.array()
    return least(lambda: qp.dual(case.problem)), least(lambda: (cp.Constant(X), rewritten(found)))


def pair(case):
    """stacking X and −X"""
    return least(lambda: qp.pair(case.X)), least(lambda: np.vstack([case.X, -case.X]))


def against_solve(call):
    def line(case):
        """the bare engine solve"""
        assert case.solution.status == "optimal"
        return least(lambda: call(case)), least(case.bare_solve)

    return line


def smo(case):
    """the bare SMO solve"""
    work = least(lambda: engine.run(case.problem.statement.task(), engine.Settings("smo")))
    return least(lambda: qp.solve(case.problem, "smo")), work


def edited(problem):
    return cp.Problem(problem.objective, [*problem.constraints, problem.var_dict["w"] >= -1])


def backend(solver, change=lambda problem: problem):
    def line(case):
        """the time inside the backend, over all its runs"""
        entry = (SolvingChain, "solve_via_data") if solver == "osqp" else (calls, "_clarabel")
        problem, inside, run = change(case.problem), [], getattr(*entry)

        def timed(*args, **kwargs):
            start = cpu()
            result = run(*args, **kwargs)
            inside[-1] += cpu() - start
            return result

        with mock.patch.object(*entry, timed):
            return least(lambda: (inside.append(0.0), qp.solve(problem, solver))), min(inside)

    return line


def clarabel(case):
    """one cvxpy solve with Clarabel's defaults"""
    plain = least(lambda: rewritten(case.problem).solve("CLARABEL"))
    return least(lambda: qp.solve(case.problem, "clarabel")), plain


def inspect(case):
    """two bare engine solves"""

    def call():
        qp.solve(problem := case.build())
        qp.inspect(problem)

    return least(call), 2 * least(case.bare_solve)


def inspect_edited(case):
    """cvxpy's compilation"""
    qp.solve(problem := edited(case.problem))
    compiling = least(lambda: rewritten(problem).get_problem_data("CLARABEL"))
    return least(lambda: qp.inspect(problem)), compiling


def check(function, *values):
    def line(case):
        """the bare solves of its distinct programs"""
        call = partial(function, case.X, *values, kernel=case.kernel)
        found = call()
        checks = found if isinstance(found, qp.Report) else [found]
        sides = {(s.program, s.parameter): s.data for each in checks for s in each.solutions}

        def work():
            for (program, value), data in sides.items():
                task = Task(program, data.fresh(), np.inf if value is None else value)
                engine.run(task, engine.Settings())

        return least(call), least(work)

    return line


def exact(case):
    """the float solve, X times w in FLINT, and a Fraction for each row"""
    w = qp.solve(case.problem, exact=True).exact.w

    def work():
        case.bare_solve()
        X = flint.fmpq_mat([[flint.fmpq(*x.as_integer_ratio()) for x in at] for at in case.X])
        scores = X * flint.fmpq_mat([[flint.fmpq(*x.as_integer_ratio())] for x in w])
        return [Fraction(int(score.p), int(score.q)) for score in scores.entries()]

    return least(lambda: qp.solve(case.problem, exact=True)), least(work)


def exact_checks(case):
    """the exact solves of its distinct programs"""
    call = partial(qp.check_propositions, case.X, exact=True)
    sides = {(s.program.name, s.exact.parameter) for each in call() for s in each.solutions}
    problems = [qp.build(name, case.X, value) for name, value in sides]
    return least(call), least(lambda: [qp.solve(problem, exact=True) for problem in problems])


def path(case):
    """one solve, and for each breakpoint one product with X, or with the margin's kernel rows"""
    found = case.path
    margin = np.mean([len(s.on_margin) for s in found.solutions(found.grid(8))])
    rows = np.ones((round(margin), case.n)) if case.kernel else case.array().T
    ones = np.ones(rows.shape[0])
    product = least(lambda: [ones @ rows for _ in range(20)]) / 20
    work = least(case.bare_solve) + len(found.breakpoints) * product
    return least(lambda: qp.path(case.problem, low=found.low, high=found.high)), work


def events(case):
    """making and sorting as many Events"""
    columns = list(zip(*case.path.events, strict=True))
    return least(lambda: case.path.events), least(lambda: sorted(map(Event, *columns)))


def path_scores(call):
    def line(case):
        """its Solutions, and each one's scores"""
        found, values = case.path, case.path.grid(10)
        work = least(lambda: [s.decision_function(case.X) for s in found.solutions(values)])
        return least(lambda: call(found, case, values)), work

    return line


def scoring_time(case):
    if case.kind != "rbf":
        w = np.ones(case.X.shape[1])
        return least(lambda: (np.isfinite(case.array().sum()), case.array() @ w))
    table, X = case.solution.classifier.table, case.array()
    return least(lambda: [table.values(X[block]).shape for block in table.blocks(case.n)])


def scoring(subject, method):
    def line(case):
        """a sum that checks X and one product; with a kernel, its values alone"""
        call = getattr(subject(case), method)
        return least(lambda: call(case.X)), scoring_time(case)

    return line


def estimator(case):
    options = {"kernel": case.kind, "gamma": case.gamma}
    if case.program == "soft_margin":
        return SoftMarginSVM(C, **options).fit(case.X, case.y)
    return OneClassSVM(NU, **options).fit(case.X)


def audit(case):
    """the bare engine solve"""
    model = SVC(C=C, kernel=case.kind, gamma=case.gamma, max_iter=5000).fit(case.X, case.y)
    return least(lambda: qp.audit(model, case.X, case.y)), least(case.bare_solve)


def to_frame(case):
    """pandas' building of the same columns"""
    columns = {name: column.array for name, column in case.solution.to_frame().items()}
    return least(case.solution.to_frame), least(lambda: pandas.DataFrame(columns))


def report(case):
    return qp.check_propositions(case.X, kernel=case.kernel)


def display(subject, method):
    def line(case):
        """pandas' display of ten rows of to_frame()"""
        head = case.solution.to_frame().head(10)
        theirs = head.__repr__ if method == "__repr__" else head._repr_html_
        return least(getattr(subject(case), method)), least(theirs)

    return line


def picture(draw, subject=lambda case: case.solution):
    def line(case):
        """an empty figure, and matplotlib's own saving of the finished one as PNG"""
        shown, empty = subject(case), least(pyplot.subplots)
        drawing, start = least(lambda: draw(shown)), cpu()
        pyplot.gcf().savefig(io.BytesIO(), format="png")
        saving = cpu() - start
        pyplot.close("all")
        return drawing + saving, empty + saving

    return line


def recorded(case):
    return qp.solve(case.problem, "smo", solver_options={"record": True})


def drag(case):
    """the bare solves of the picture and of the three checks"""
    widget = qp.explore(case.X, case.y, C=C, nu=0.5, kernel=case.kernel)

    def move():
        first, *rest = widget.points
        widget.set_state({"points": [[first[0] * 1.001, *first[1:]], *rest]})

    checks = partial(qp.check_propositions, C=C)
    return least(move), least(case.bare_solve) + check(checks)(case)[1]


SCRIPT = """import sys, pandas
from qpforms import engine
from qpforms.data.data import Data
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
X = pandas.read_csv(sys.argv[1])
data = Data.read(X.iloc[:, :-1], X.iloc[:, -1], labelled=True)
for name in sys.argv[2:]:
    engine.run(Task(TABLE[name], data, 0.5), engine.Settings())
"""


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def command(words, programs):
    def line(case):
        """a new Python that reads the file with pandas and makes the bare solves"""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "rows.csv"
            pandas.DataFrame(case.X).add_prefix("x").assign(label=case.y).to_csv(file, index=False)
            ours = [Path(sys.executable).with_name("qpforms"), *words, file, "--label", "label"]
            return least(lambda: python(*ours)), least(
                lambda: python("-c", SCRIPT, file, *programs)
            )

    return line


def command_help(_):
    """a new Python that imports argparse"""
    ours = least(lambda: python(Path(sys.executable).with_name("qpforms"), "--help"))
    return ours, least(lambda: python("-c", "import argparse"))


@dataclass
class Line:
    name: str
    measure: Callable
    sizes: tuple
    needs: int  # the growth that ten times the rows need
    options: dict

    def run(self):
        self.measure(Case(self.sizes[0], **self.options))  # load what it needs
        sizes = (*self.sizes, 10 * self.sizes[1])
        calls, works = np.transpose([self.measure(Case(n, **self.options)) for n in sizes])
        growth, ratios = calls[2] / calls[1], calls / works
        gap = max([growth / self.needs, *(ratios[calls >= INSTANT] / 2)])
        shown = map(str.format, np.where(calls >= INSTANT, "{:.1f}", "({:.1f})"), ratios)
        times = " / ".join(f"{float(f'{1000 * each:.2g}'):g}" for each in calls)
        cells = " / ".join(f"{n:,}" for n in sizes), times, f"{growth:.1f} of {self.needs}"
        return gap, self.name, *cells, " / ".join(shown), self.measure.__doc__


def lines():
    def each(name, measure, *variants, sizes=MANY, kernel_sizes=SOME, needs=10, **options):
        for variant in variants or ["dense"]:
            title = f"{name}, {variant}" if variants else name
            if variant == "rbf":
                yield Line(title, measure, kernel_sizes, max(needs, 100), options | {"kind": "rbf"})
            else:
                key = "kind" if variant == "poly" else "layout"
                yield Line(title, measure, sizes, needs, options | {key: variant})

    everything, both = ("dense", "sparse", "frame", "rbf"), ("dense", "rbf")
    solve = against_solve(lambda case: qp.solve(case.problem))
    for program in qp.PROGRAMS:
        variants = everything if program == "soft_margin" else ()
        yield from each(program, factory, *variants, program=program)
        yield from each(f"dual of {program}", dual, program=program)
        yield from each(f"solve {program}", solve, *(variants or both), program=program)
    yield from each("soft_margin and its constraints", expressions)
    yield from each(
        "soft_margin and its constraints", expressions, "rbf", kernel_sizes=(100, 200), needs=1000
    )
    yield from each("pair", pair)
    yield from each("solve soft_margin", solve, "poly", sizes=(100, 2000))
    yield from each("problem.solve", against_solve(lambda case: case.problem.solve()))
    yield from each("solve with smo", smo, sizes=SOME, needs=100)
    yield from each("solve with clarabel", backend("clarabel"), "dense", "sparse", sizes=SOME)
    yield from each(
        "solve with clarabel", backend("clarabel"), "rbf", kernel_sizes=(20, 40), needs=1000
    )
    yield from each("solve with clarabel, against cvxpy", clarabel, sizes=SOME)
    yield from each("solve with osqp", backend("osqp"), sizes=(20, 50))
    yield from each("solve an edited Problem", backend("auto", edited), sizes=SOME)
    yield from each("solve a dual", backend("auto", qp.dual), sizes=SOME)
    yield from each("build, solve and inspect", inspect, *both)
    yield from each("inspect an edited Problem", inspect_edited, sizes=SOME)
    by_w = against_solve(lambda case: qp.certify(case.problem, w=case.solution.w))
    by_alpha = against_solve(lambda case: qp.certify(case.problem, alpha=case.solution.alpha))
    yield from each("certify w", by_w)
    yield from each("certify alpha", by_alpha, *both)

    yield from each("check_proposition_1", check(qp.check_proposition_1, NU))
    yield from each("check_proposition_2", check(qp.check_proposition_2, C))
    yield from each("check_proposition_3", check(qp.check_proposition_3, C))
    yield from each("check_separable", check(qp.check_separable), *both)
    yield from each(
        "check_propositions", check(qp.check_propositions), *everything, sizes=(100, 3000)
    )
    one_class = against_solve(lambda case: qp.nu_threshold(case.X))
    to_c = against_solve(lambda case: qp.nu_to_c(case.X, NU, kernel=case.kernel))
    to_nu = against_solve(lambda case: qp.c_to_nu(case.X, C, kernel=case.kernel))
    yield from each("nu_threshold", one_class, program="one_class_c")
    yield from each("nu_to_c", to_c, *both, program="one_class_nu")
    yield from each("c_to_nu", to_nu, program="one_class_c")
    yield from each("exact solve", exact, sizes=SOME)
    yield from each("exact check_propositions", exact_checks, sizes=FEW)

    yield from each("path over C", path, "dense", "sparse", "rbf", sizes=SOME, needs=100)
    yield from each("path over nu", path, *both, sizes=SOME, needs=100, program="one_class_nu")
    yield from each("path of paired", path, sizes=SOME, needs=100, program="paired")
    yield from each("path.at", against_solve(lambda case: case.path.at(C)), *both, sizes=SOME)
    yield from each("path.events", events, sizes=SOME)
    score = path_scores(lambda found, case, values: found.score(case.X, case.y, values))
    scores = path_scores(lambda found, case, values: found.decision_function(case.X, values))
    yield from each("path.score", score, sizes=SOME)
    yield from each("path.decision_function", scores, sizes=SOME)

    for method in ("predict", "decision_function"):
        yield from each(
            f"Solution.{method}", scoring(lambda case: case.solution, method), *everything
        )
    yield from each("SoftMarginSVM.fit", against_solve(estimator), *everything)
    yield from each("OneClassSVM.fit", against_solve(estimator), *both, program="one_class_nu")
    yield from each("SoftMarginSVM.predict", scoring(estimator, "predict"), *everything)
    yield from each(
        "OneClassSVM.predict", scoring(estimator, "predict"), *both, program="one_class_nu"
    )
    yield from each("audit", audit, *both, sizes=SOME)

    yield from each("to_frame", to_frame)
    yield from each("display a Problem", display(lambda case: case.problem, "_repr_latex_"))
    yield from each("display a Solution", display(lambda case: case.solution, "_repr_html_"))
    yield from each("display a Report", display(report, "_repr_html_"))
    yield from each("print a Solution", display(lambda case: case.solution, "__repr__"))
    yield from each("print a Report", display(report, "__repr__"))
    yield from each("plot.boundary of a plane", picture(plot.boundary), *both, d=2)
    yield from each("plot.boundary", picture(plot.boundary), "dense", "sparse", "rbf")
    for draw in (plot.scores, plot.duals, plot.kkt):
        yield from each(f"plot.{draw.__name__}", picture(draw))
    yield from each("plot.pairing", picture(plot.pairing, lambda case: report(case)[2]), *both, d=2)
    yield from each("plot.offset", picture(plot.offset, lambda case: report(case)[1]))
    yield from each("plot.path", picture(plot.path, lambda case: case.path), *both, sizes=SOME)
    yield from each("plot.convergence", picture(plot.convergence, recorded), sizes=(20, 50))
    yield from each("explore, one drag", drag, *both, sizes=(20, 200), kernel_sizes=(20, 200), d=2)

    checked = ["one_class_nu", "one_class_c", "one_class_c", "paired", *["paired_no_offset"] * 2]
    yield from each("qpforms solve", command(["solve", "soft_margin"], ["soft_margin"]))
    yield from each("qpforms check", command(["check"], checked))
    yield from each("qpforms --help", command_help, sizes=FEW)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # some candidates are inaccurate, as SVC's are
    pyplot.switch_backend("agg")
    gc.freeze()  # so that collections need not walk the imported modules
    results = []
    for line in lines():
        if any(word in line.name for word in sys.argv[1:] or [""]):
            start = cpu()
            results.append(line.run())
            print(f"{cpu() - start:5.1f} s", *results[-1][1:-1], sep=" | ", file=sys.stderr)
    header("gap", "call", "rows", "ms", "growth", "time over work", "the work")
    for result in sorted(results, reverse=True):
        row(*result)
