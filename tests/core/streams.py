"""Made-up rows, and ways to compare learners."""

import io

import numpy as np

from nearwise import KNNClassifier, OnlineLDML, load, snapshot


def buried(rows, width=6, seed=0):
    """Three labels that only the first two features tell apart."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=rows)
    X = random.normal(size=(rows, width))
    X[:, 0] += 3 * (y == 1)
    X[:, 1] += 3 * (y == 2)
    return X, y


def payments(rows, seed=0):
    """Two telling columns and the weekday, the frauds, and each row's chance of being one."""
    random = np.random.default_rng(seed)
    X = np.c_[random.normal(size=(rows, 2)), np.arange(rows) // 500 % 7]
    chances = 1 / (1 + np.exp(4 - 1.5 * X[:, 0] - 1.3 * X[:, 1]))
    return X, random.random(rows) < chances, chances


def labelled_late(X, y, delays, card=None, between=lambda learner: learner):
    learner = OnlineLDML()
    due = (np.arange(len(X)) + delays) // 500
    for day in range(len(X) // 500):
        ids = range(500 * day, 500 * day + 500)
        learner.learn_many(X[ids], ids=ids)
        ids = np.flatnonzero(due == day)
        learner.relabel_many(ids.tolist(), y[ids], scorecard=card)
        learner = between(learner)
    return learner


def row(values):
    return dict(enumerate(np.asarray(values, float).tolist()))


def fitted(learner, X, y=None):
    learner.learn_many(X, y)
    learner.publish()
    return learner


def accuracy(learner, X, y):
    return np.mean(KNNClassifier(learner).predict_many(X) == y)


def saved(learner):
    file = io.BytesIO()
    learner.save(file)
    return file.getvalue()


def state(learner):
    """Everything that a learner saves, in a form that shows where two differ."""
    header, arrays = snapshot.unpack(saved(learner))
    return header | {name: array.tobytes() for name, array in arrays.items()}


def reloaded(learner):
    return load(io.BytesIO(saved(learner)))
