import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearwise.batch import ITML, LDML, boundary
from nearwise.batch.selectors import SELECTORS


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize(("triplets", "count"), [(1e-9, 1), (0.1, 6), (3.3, 198)])
def test_triplets_are_valid_and_within_the_budget(blobs, selector, triplets, count):
    X, y = blobs[0], np.r_[7, blobs[1][1:]]
    fitted = ITML(selector=selector, triplets=triplets, random_state=0).fit(X, y)
    anchors, near, far = fitted.triplets_.T
    assert (anchors != near).all()
    assert (y[anchors] == y[near]).all()
    assert (y[anchors] != y[far]).all()
    assert 0 < len(anchors) <= count if selector == "mei" else len(anchors) == count


@pytest.mark.parametrize("kind", [ITML, LDML])
def test_lwis_at_rate_zero_is_random_selection(blobs, kind):
    weighted = kind(selector="lwis", weight_rate=0, random_state=0).fit(*blobs)
    uniform = kind(selector="random", random_state=0).fit(*blobs)
    np.testing.assert_array_equal(weighted.triplets_, uniform.triplets_)
    np.testing.assert_allclose(weighted.components_, uniform.components_)


def test_the_literal_rule_collapses_onto_one_row_and_the_capped_rule_does_not(blobs):
    literal, capped = (
        ITML(triplets=20, weight_rule=rule, random_state=0).fit(*blobs).weights_
        for rule in ("literal", "capped")
    )
    assert literal.max() > 0.99
    assert capped.max() <= 8 * capped.min() * (1 + 1e-12)


def test_lwis_dwells_on_a_mislabelled_row():
    y = np.arange(100) % 2
    X = np.random.default_rng(0).normal(size=(100, 2)) + 10 * y[:, None]
    y[17] = 1 - y[17]
    fitted = LDML(triplets=5, random_state=0).fit(X, y)
    assert fitted.weights_[17] == fitted.weights_.max() > 4 * np.median(fitted.weights_)
    assert np.bincount(fitted.triplets_[:, 0]).argmax() == 17


def test_liu_vemuri_chooses_under_the_starting_metric(blobs):
    X, y = blobs
    chosen = LDML(selector="liu-vemuri", triplets=1, step=0.5, scale=False).fit(X, y).triplets_
    distances, alike = cdist(X, X), y[:, None] == y
    near = np.where(alike, distances, -1).argmax(axis=1)
    far = np.where(alike, np.inf, distances).argmin(axis=1)
    assert sorted(chosen.tolist()) == np.c_[np.arange(len(X)), near, far].tolist()


def test_mei_shares_triplets_by_disorder(blobs):
    X, y = blobs
    fitted = LDML(selector="mei", triplets=500, cycles=1, scale=False, random_state=0).fit(X, y)
    shares = np.bincount(fitted.triplets_[:, 0], minlength=len(X)) / len(fitted.triplets_)
    disorder = boundary.disorder(X, y)
    np.testing.assert_allclose(shares, disorder / disorder.sum(), atol=0.005)


def test_mei_takes_fewer_triplets_as_disorder_falls_and_stops_when_it_settles(blobs):
    def chosen(step):
        learner = LDML(selector="mei", triplets=10, cycles=10, step=step, random_state=0)
        return len(learner.fit(*blobs).triplets_)

    assert chosen(step=0) == 60
    assert 60 < chosen(step=0.05) < 550


def test_mei_chooses_nothing_when_the_labels_are_already_apart():
    X, y = np.array([[0.0], [1.0], [10.0], [11.0]]), [0, 0, 1, 1]
    fitted = ITML(selector="mei", scale=False).fit(X, y)
    assert fitted.triplets_.shape == (0, 3)
    assert fitted.matrix() == 1
