"""Scatters in either basis give what plain linear algebra gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit.model import likelihood
from stream_bandit.model.scatters import ResolvedScatters, Scatters, packed_from, unpacked
from stream_bandit.model.tridiagonal import any_between, largest_eigenvalue, log_of_product

SHIFTS = np.array([1e-2, 0.3, 7.0, 1e3, 1e5])


def made(size):
    """Of full rank, of low rank, with empty columns, diagonal, and zero."""
    random = np.random.default_rng(size)
    x = random.normal(size=(5, size + 3, size))
    x[1, 2:], x[2, :, ::3], x[3], x[4] = 0, 0, x[3] * np.eye(size + 3, size), 0
    return x.mT @ x, random.normal(size=(3, 5, size))


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33, 70])
@pytest.mark.parametrize("resolved", [False, True])
def test_scatters_agree_with_direct_solves(size, resolved):
    full, (c, p, o) = made(size)
    packed = np.array([packed_from(each) for each in full])
    scatters = ResolvedScatters(packed, size, np.zeros(5)) if resolved else Scatters(packed, size)
    rotated, bent = [scatters.rotate(each) for each in (c, p, o)], np.matvec(full, p)
    assert_allclose(scatters.rotate(scatters.times(rotated[1]), back=True), bent, atol=1e-10)
    assert scatters.trace == pytest.approx(np.einsum("aii", full).sum())
    solved = scatters.solve(SHIFTS, *rotated)
    for at, shift in enumerate(SHIFTS):
        inverse = np.linalg.inv(full + shift * np.eye(size))
        pairs = (c, c), (p, c), (p, bent), (o, c), (o, p), (o, o)
        forms = [np.einsum("ai,aij,aj->a", left, inverse, right) for left, right in pairs]
        logs = np.linalg.slogdet(np.eye(size) + full / shift)[1]
        damped = scatters.rotate(scatters.damp(shift, rotated[0]), back=True)
        for found, expected in (
            (solved.forms[:, at], forms),
            (solved.known[at], np.einsum("aij,aji->a", inverse, full)),
            (solved.log_determinant[at], logs),
            (damped, shift * np.matvec(inverse, c)),
            (unpacked(scatters.known(shift), size), (inverse @ full).sum(axis=0)),
        ):
            assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 9, 40])
def test_the_largest_eigenvalue_is_found_from_the_bands(size):
    full, _ = made(size)
    bands = Scatters(np.array([packed_from(each) for each in full]), size).bands
    found = [largest_eigenvalue(each) for each in bands]
    assert_allclose(found, np.linalg.eigvalsh(full)[:, -1], rtol=1e-13)


def test_the_log_of_a_product_does_not_overflow():
    factors = 10.0 ** np.array([0, 149, 5, 149, 300, 1, 151, 151, 300, 300, 2])
    assert log_of_product(factors, 1, 1) == pytest.approx(np.log(factors).sum())
    assert log_of_product(factors, 2, 3) == pytest.approx(np.log(factors[2::3]).sum())


def test_eigenvalues_up_to_the_floor_are_dropped():
    scatters = ResolvedScatters(packed_from(np.diag([1e-3, 2.0]))[None], 2, np.array([1e-2]))
    within = scatters.rotate(scatters.within(scatters.rotate(np.ones(2))), back=True)
    assert (scatters.trace, within.tolist()) == (2, [[0, 1]])


def test_an_eigenvalue_is_seen_only_between_bounds_that_hold_it():
    full = made(9)[0][0]
    bands, spread = Scatters(packed_from(full)[None], 9).bands, np.linalg.eigvalsh(full)
    assert any_between(bands, spread[3:4] * 0.999, spread[3:4] * 1.001)
    assert not any_between(bands, spread[3:4] * 1.001, spread[4:5] * 0.999)


@pytest.mark.parametrize("deviation", [0, 3e-7, 1])
def test_the_likelihood_is_the_same_whether_or_not_eigenvalues_are_found(deviation, monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(4, 500, 3))
    z = np.dstack([x.sum(axis=2), np.ones((4, 500)), x[..., :2], 1 + deviation * x[..., 2]])
    sample, zeros = np.array([packed_from(each.T @ each) for each in z]), np.zeros((4, 3))

    def fitted():
        found = likelihood.Likelihood(sample, np.ones(3), np.ones(3), zeros, intercept=True)
        fit = found.fit(zeros[0], 4)
        return [*fit, *found.shared_slopes(fit, np.ones(3))]

    usual = fitted()
    monkeypatch.setattr(likelihood, "_resolved", ResolvedScatters)
    assert_allclose(usual, fitted(), rtol=1e-7, atol=1e-7)
