"""The online learners. They share everything but their update rule."""

from nearwise.learners.algorithms import LEGO, OnlineITML, OnlineLDML
from nearwise.learners.base import Learner
from nearwise.learners.queries import Neighbor

__all__ = ["LEGO", "Learner", "Neighbor", "OnlineITML", "OnlineLDML"]
