"""The online learners. They share everything but their update rule."""

from nearwise.learners.engine import Written
from nearwise.learners.learner import LEGO, Learner, Neighbor, OnlineITML, OnlineLDML

__all__ = ["LEGO", "Learner", "Neighbor", "OnlineITML", "OnlineLDML", "Written"]
