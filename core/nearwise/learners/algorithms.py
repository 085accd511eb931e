"""The three online algorithms. `Learner` describes their parameters."""

from nearwise.learners import rules
from nearwise.learners.base import Learner


class OnlineLDML(Learner):
    """LogDet metric learning from triplets (Mei, Liu, Karimi and Gao, 2014).

    `step` is the share by which one triplet can change a squared distance: 0.05 by default,
    and at most 0.9, since 1 would leave the positive definite matrices.

    >>> learner = OnlineLDML()
    >>> for i in range(200):
    ...     hot = i % 2
    ...     learner.learn_one({"heat": 20 + hot, "noise": i * 37 % 101}, "hot" if hot else "cold")
    >>> learner.neighbors({"heat": 21, "noise": 50}, k=1)[0].label
    'hot'
    """

    _rule = rules.LDML
    _default_step = 0.05
    _largest_step = 0.9


class OnlineITML(Learner):
    """ITML projections (Davis et al., 2007) on anchors drawn by loss (Le Capitaine's LWIS).

    Each triplet gives a similar and a dissimilar pair, whose bounds follow the stream. `step`
    is ITML's slack weight: 0.03 by default.

    >>> learner = OnlineITML()
    >>> learner.learn_many([[0, 1], [0, 5], [1, 2], [1, 4]], ["a", "a", "b", "b"])
    >>> learner.labels
    {'a': 2, 'b': 2}
    """

    _rule = rules.ITML
    _default_step = 0.03
    _largest_step = 1000.0


class LEGO(Learner):
    """LogDet exact gradient online learning (Jain, Kulis, Dhillon and Grauman, 2008).

    It uses the pairs and bounds of `OnlineITML`. `step` is LEGO's eta, with squared distances
    measured against the middle of the bounds, so that it has no unit: 0.03 by default.

    >>> learner = LEGO()
    >>> learner.learn_many([[0, 1], [0, 5], [1, 2], [1, 4]], ["a", "a", "b", "b"])
    >>> learner.seen
    4
    """

    _rule = rules.LEGO
    _default_step = 0.03
    _largest_step = 1000.0
