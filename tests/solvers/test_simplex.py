import cvxpy as cp
import numpy as np
import pytest
from solvers.cases import FORMS, KINDS, LazyQuadratic, design, least_squares, reference_optimum

from ogive.solvers import DenseQuadratic, project_to_simplex, solve_simplex


def assert_optimal(quadratic, solution, scale=1.0):
    weights = solution.coef
    gradient = quadratic.linear - quadratic.matrix @ weights
    assert solution.status == "optimal"
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-14)
    assert 2 * (gradient.max() - gradient @ weights) <= 1e-11 * scale
    assert 0 <= solution.gap <= 1e-11 * scale
    assert solution.objective == pytest.approx(quadratic.loss(weights), abs=1e-13 * scale)


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_cvxpy_in_plain_and_centred_form(kind):
    A, y = design(kind)
    w = cp.Variable(A.shape[1], nonneg=True)
    optimum = reference_optimum(cp.sum_squares(A @ w - y), [cp.sum(w) == 1])
    for quadratic in least_squares(A, y), least_squares(A - y[:, None], 0 * y):
        for form in FORMS:
            solution = solve_simplex(form(quadratic))
            assert_optimal(quadratic, solution)
            assert solution.objective == pytest.approx(optimum, abs=1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_any_start_reaches_the_optimum(kind, form):
    rng = np.random.default_rng(0)
    for seed in range(5):
        quadratic = least_squares(*design(kind, seed))
        for start in np.ones(40), rng.standard_normal(40), np.zeros(40):
            given = start.copy()
            assert_optimal(quadratic, solve_simplex(form(quadratic), start=given))
            np.testing.assert_array_equal(given, start)


@pytest.mark.parametrize("kind", KINDS)
def test_a_few_components_agree_with_cvxpy(kind):
    A, y = design(kind)
    A, w = A[:, :10], cp.Variable(10, nonneg=True)
    quadratic = least_squares(A, y)
    solution = solve_simplex(quadratic)
    assert_optimal(quadratic, solution)
    optimum = reference_optimum(cp.sum_squares(A @ w - y), [cp.sum(w) == 1])
    assert solution.objective == pytest.approx(optimum, abs=1e-9)


def test_a_few_distinct_components_need_no_steps_of_the_kernel():
    A, y = design("plain")
    solution = solve_simplex(least_squares(A[:, :10], y))
    assert np.count_nonzero(solution.coef) > 1
    assert solution.iterations == 0


def test_an_optimal_start_takes_no_steps():
    quadratic = least_squares(*design("plain"))
    assert solve_simplex(quadratic, start=solve_simplex(quadratic).coef).iterations == 0


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    A, y = design("cdf")
    scaled = solve_simplex(least_squares(scale * A, scale * y))
    np.testing.assert_allclose(scaled.coef, solve_simplex(least_squares(A, y)).coef, atol=1e-8)


@pytest.mark.parametrize("form", FORMS)
def test_the_first_of_identical_components_takes_the_weight(form):
    for seed in range(10):
        assert solve_simplex(form(least_squares(*design("duplicates", seed)))).support.max() < 20


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("start", [None, np.ones(41)])
def test_a_useless_component_does_not_loosen_the_answer(form, start):
    A, y = design("cdf")
    errors = A - y[:, None]
    expected = solve_simplex(DenseQuadratic(errors.T @ errors)).coef
    errors = np.column_stack([1e9 * errors @ expected, errors])
    solution = solve_simplex(form(DenseQuadratic(errors.T @ errors)), start=start)
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution.coef, [0, *expected], atol=1e-8)


def test_independent_errors_get_inverse_variance_weights():
    variances = np.logspace(-4, 5, 10)
    weights = solve_simplex(DenseQuadratic(np.diag(variances))).coef
    np.testing.assert_allclose(weights, 1 / variances / (1 / variances).sum(), rtol=1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("noise", [0, 1e-17])
def test_components_of_no_loss_take_all_the_weight(form, noise):
    for seed in range(20):
        A, _ = design("plain", seed)
        A[:, 5:8] = 0
        jitter = noise * np.random.default_rng(seed).standard_normal((40, 40))
        quadratic = DenseQuadratic(A.T @ A + jitter + jitter.T)
        solution = solve_simplex(form(quadratic), start=np.ones(40))
        assert_optimal(quadratic, solution)
        assert solution.coef[5:8].sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_tolerates_the_indefiniteness_of_quadrature(form):
    for seed in range(10):
        exact = least_squares(*design("cdf", seed))
        jitter = 1e-12 * np.random.default_rng(seed).standard_normal((40, 40))
        quadratic = DenseQuadratic(exact.matrix + jitter + jitter.T, exact.linear)
        assert_optimal(quadratic, solve_simplex(form(quadratic), start=np.ones(40)))


def test_problems_with_little_or_no_curvature():
    assert list(solve_simplex(DenseQuadratic(np.zeros((3, 3)), [1, 3, 2])).coef) == [0, 1, 0]
    assert list(solve_simplex(DenseQuadratic([[2.0]])).coef) == [1]
    flat_first = DenseQuadratic(np.diag([0.0, 1.0]), [0.0, 0.25])
    np.testing.assert_allclose(solve_simplex(flat_first).coef, [0.75, 0.25])


@pytest.mark.parametrize("batch", [None, 50])
def test_a_support_of_hundreds(batch):
    A = np.random.default_rng(0).standard_normal((800, 400)) / np.sqrt(800)
    quadratic = DenseQuadratic(A.T @ A)
    for form in quadratic, LazyQuadratic(quadratic, batch):
        solution = solve_simplex(form)
        assert_optimal(quadratic, solution)
        assert solution.support.size > 300


def test_a_lazy_quadratic_computes_little_of_its_matrix():
    lazy = LazyQuadratic(least_squares(*design("plain", size=600)), batch=32)
    solution = solve_simplex(lazy)
    assert len(lazy.columns) < 2 * solution.support.size
    assert lazy.entries < 600**2 / 4


@pytest.mark.parametrize(
    ("matrix", "start", "message"),
    [
        (np.empty((0, 0)), None, "at least one component"),
        (np.eye(2), [1.0], r"start must have shape \(2,\)"),
        (np.eye(2), [1.0, np.nan], "start must be finite"),
        ([[1, np.nan], [np.nan, 1]], None, "must be finite"),
        ([[1, 0], [0, -1]], None, "positive semi-definite"),
        ([[1, 9], [9, 2]], [1.0, 1.0], "positive semi-definite"),
    ],
)
def test_bad_input_is_named(matrix, start, message):
    with pytest.raises(ValueError, match=message):
        solve_simplex(DenseQuadratic(matrix), start=start)


def test_projection_is_least_squares_with_the_identity():
    for values in np.random.default_rng(0).standard_normal((10, 12)):
        expected = solve_simplex(DenseQuadratic(np.eye(12), values)).coef
        np.testing.assert_allclose(project_to_simplex(values), expected, atol=1e-12)
    assert list(project_to_simplex([1e20, 1e20, 0])) == [0.5, 0.5, 0]
    with pytest.raises(ValueError, match="non-empty vector"):
        project_to_simplex([])
