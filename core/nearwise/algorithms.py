"""The three online learners. They differ only in their update rule."""

from nearwise._exported import exported
from nearwise.data.parameters import LEARNER, Number
from nearwise.learner import Learner
from nearwise.learners import rules


@exported
class OnlineLDML(Learner):
    """Learns a Mahalanobis distance from labelled rows as they arrive, by LogDet steps on triplets.

    This is the algorithm of Mei, Liu, Karimi and Gao (2014), and the most accurate of the three.
    `step` is the share by which one triplet can change a squared distance: 0.05 by default, and
    at most 0.9, since 1 would leave the positive definite matrices.

    Examples:
        >>> learner = OnlineLDML()
        >>> for i in range(200):
        ...     x = {"heat": 20 + i % 2, "noise": i * 37 % 101}
        ...     learner.learn_one(x, "hot" if i % 2 else "cold")
        >>> learner.neighbors({"heat": 21, "noise": 50}, k=1)[0].label
        'hot'
    """

    _rule = rules.LDML
    _default_step = 0.05
    _accepted = {**LEARNER, "step": Number(0, 0.9)}  # noqa: RUF012


@exported
class OnlineITML(Learner):
    """Learns a Mahalanobis distance from labelled rows as they arrive, by ITML's projections.

    The projections are those of Davis et al. (2007), on anchors drawn by their losses, as in Le
    Capitaine's LWIS. Each triplet gives a similar and a dissimilar pair, whose bounds follow the
    stream. `step` is ITML's slack weight: 0.03 by default.

    Examples:
        >>> learner = OnlineITML()
        >>> learner.learn_many([[0, 1], [0, 5], [1, 2], [1, 4]], ["a", "a", "b", "b"])
        Written(new=4, repeated=0, replaced=0, pushed_out=0)
        >>> learner.labels
        {'a': 2, 'b': 2}
    """

    _rule = rules.ITML
    _default_step = 0.03


@exported
class LEGO(Learner):
    """Learns a Mahalanobis distance from labelled rows as they arrive, by exact LogDet steps.

    This is the algorithm of Jain, Kulis, Dhillon and Grauman (2008). Each triplet gives a similar
    and a dissimilar pair, whose bounds follow the stream. `step` is LEGO's eta, with squared
    distances measured against the middle of the bounds, so that it has no unit: 0.03 by default.

    Examples:
        >>> learner = LEGO()
        >>> learner.learn_one({"size": 3}, "small")
        >>> learner.seen
        1
    """

    _rule = rules.LEGO
    _default_step = 0.03
