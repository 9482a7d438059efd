import numpy as np
import pytest
import sympy

import invariantc as ic

MELON, TETRAHEDRON, TADPOLE = (g.cut("a") for g in (ic.melon(), ic.tetrahedron(), ic.tadpole()))
UNEVEN_BRIDGE = ic.Graph.parse("aab,bcd,cde,eff").cut("b")


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("overlap", [0.3, 0.9, 0.999])
def test_the_melon_follows_the_spiked_matrix_law(mode, overlap):
    shape = (7, 40, 300)
    beta = ic.recovery_threshold(ic.melon().cut("abc"[mode]), shape, overlap=overlap).beta
    assert (1 - np.prod(shape) / beta**4) / (1 + shape[mode] / beta**2) == pytest.approx(overlap**2)


@pytest.mark.parametrize(
    ("cut", "noise", "simulated"),
    [
        (MELON, "iid", 50.5),
        (MELON, "symmetric", 25.0),
        (TETRAHEDRON, "iid", 39.6),
        (TETRAHEDRON, "symmetric", 18.9),
    ],
)
def test_thresholds_that_were_found_by_simulation(cut, noise, simulated):
    assert ic.recovery_threshold(cut, (100,) * 3, noise).beta == pytest.approx(simulated, rel=0.02)


@pytest.mark.parametrize(
    ("cut", "shape", "noise", "overlap"),
    [
        (TETRAHEDRON, (30, 15, 20), "iid", 0.9),
        (ic.pillow().cut("b"), (20, 20, 20), "symmetric", 0.95),
        (TADPOLE, (20, 20, 20), "iid", 0.7),
        (TADPOLE, (20, 20, 20), "symmetric", 0.9),
        (UNEVEN_BRIDGE, (20, 20, 20), "symmetric", 0.9),
    ],
    ids=str,
)
def test_recover_has_the_promised_overlap(cut, shape, noise, overlap, rng):
    beta, found = ic.recovery_threshold(cut, shape, noise, overlap).beta, []
    mode = cut.vertices[0].index(cut.legs[0])
    for _ in range(100):
        X, planted = ic.spiked_tensor(shape, beta, noise, len(set(shape)) == 1, rng)
        found.append(abs(ic.recover(X, cut, refine=False).vectors[mode] @ planted[mode]))
    assert np.mean(found) == pytest.approx(overlap, abs=(1 - overlap) / 6)


@pytest.mark.parametrize("overlap", [0.5, 0.9])
@pytest.mark.parametrize("noise", ["iid", "symmetric"])
@pytest.mark.parametrize(
    "cut", [MELON, TETRAHEDRON, TADPOLE, UNEVEN_BRIDGE, ic.melon(4).cut("a")], ids=str
)
def test_the_finite_threshold_approaches_the_leading_order(cut, noise, overlap):
    found = ic.recovery_threshold(cut, (10**20,) * cut.order, noise, overlap)
    assert found.beta == pytest.approx(float(found.asymptotic.subs(ic.n, 10**20)), rel=2e-3)


def test_leading_orders():
    sizes = sympy.symbols("n1:4")
    leading = ic.recovery_threshold(MELON, sizes).asymptotic.subs(dict(zip(sizes, (2, 3, 5))))
    assert float(leading) ** 4 == pytest.approx(30 / (1 - 0.9**2))
    assert float(ic.recovery_threshold(TADPOLE).asymptotic / ic.n) == pytest.approx(0.9 / 0.19**0.5)


def test_a_scale_or_a_closed_component_changes_nothing():
    cuts = TETRAHEDRON, 0.1 * TETRAHEDRON, TETRAHEDRON * ic.melon(), TETRAHEDRON + TETRAHEDRON.T
    betas = [ic.recovery_threshold(cut, (9, 9, 9)).beta for cut in cuts]
    assert betas == pytest.approx([betas[0]] * 4)


def test_phases_change_at_the_thresholds():
    shape, edge = (100, 100, 100), 1e6**0.25
    recovery = ic.recovery_threshold(MELON, shape).beta
    betas = 0, 0.999 * edge, 1.001 * edge, 0.999 * recovery, 1.001 * recovery
    names = [ic.phase(MELON, beta, shape).name for beta in betas]
    assert names == ["nothing"] * 2 + ["detection only"] * 2 + ["recovery"]
    assert ic.phase(MELON, 0, shape).power == pytest.approx(0.01)
    assert ic.phase(TETRAHEDRON, 1e300, shape).power == 1

    detection = ic.threshold(ic.tadpole(), shape).beta
    assert ic.phase(TADPOLE, detection, shape).power == pytest.approx(0.9)
    names = [ic.phase(TADPOLE, factor * detection, shape).name for factor in (0.99, 1.01, 3)]
    assert names == ["nothing", "detection only", "recovery"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ic.recovery_threshold(ic.melon()), "two open legs, not 0"),
        (lambda: ic.recovery_threshold(MELON, overlap=1), "overlap must be"),
        (lambda: ic.recovery_threshold(MELON).beta, "numeric shape"),
        (lambda: ic.recovery_threshold(-MELON, (5, 5, 5)), "does not grow"),
        (lambda: ic.recovery_threshold(-MELON), "does not grow"),
        (lambda: ic.recovery_threshold(-TADPOLE), "not on top"),
        (lambda: ic.recovery_threshold(MELON - MELON), "zero"),
        (lambda: ic.recovery_threshold(MELON, (1, 5, 5)), "size 1"),
        (lambda: ic.phase(MELON, -1, (5, 5, 5)), "negative"),
        (lambda: ic.phase(MELON, 1, None), "numeric shape"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ic.InvariantError, match=message):
        call()


@pytest.mark.parametrize("text", ["ab->ab", "ac,cb->ab", "ac,cd,db->ab", "ac,cd,de,ef,fb->ab"])
def test_powers_of_a_matrix_have_its_threshold(text):
    cut, shape = ic.Graph.parse(text), (400, 400)
    # The squared overlap of a Wigner matrix's top eigenvector is 1 - n / (2 beta²).
    assert ic.recovery_threshold(cut, shape, "symmetric", 0.5).beta == pytest.approx(
        (200 / 0.75) ** 0.5
    )
    assert ic.recovery_threshold(cut, shape, "symmetric", 0).beta == pytest.approx(200**0.5)
    assert ic.phase(cut, 20, shape, "symmetric").overlap == pytest.approx(0.5**0.5)
    assert not ic.phase(cut, 14, shape, "symmetric", overlap=0).stands_out


def test_powers_of_a_gram_matrix_have_its_threshold():
    for text, shape in ("ac,dc,de,be->ab", (100, 900)), ("abc,dbc,def,gef->ag", (100, 30, 30)):
        assert ic.recovery_threshold(ic.Graph.parse(text), shape, overlap=0).beta == pytest.approx(
            90_000**0.25
        )


@pytest.mark.parametrize("text", ["ac,cb->ab", "ac,dc,db->ab", "abc,bdd,cef,ggf->ae"])
def test_other_products_of_random_matrices_are_refused(text):
    cut = ic.Graph.parse(text)
    with pytest.raises(ic.GraphError, match="does not apply"):
        ic.recovery_threshold(cut, (100,) * cut.order)


def test_a_cut_whose_eigenvalue_scatters_says_so():
    with pytest.warns(UserWarning, match="does not apply at this size"):
        found = ic.recovery_threshold(
            ic.Graph.parse("abc,bde,dff,egg->ac"), (100,) * 3, "symmetric"
        )
    assert "does not apply" in found.method


def test_the_square_of_a_negative_matrix_is_refused():
    with pytest.raises(ic.GraphError, match="does not apply"):
        ic.recovery_threshold(ic.Graph.parse("abc,dcb,def,gfe->ag"), (40,) * 3, "antisymmetric")
