"""The online learners. They share everything but their update rule."""

from nearwise.learners.engine import Written
from nearwise.learners.learner import LEGO, Learner, OnlineITML, OnlineLDML
from nearwise.memory import Neighbor

__all__ = ["LEGO", "Learner", "Neighbor", "OnlineITML", "OnlineLDML", "Written"]
