"""How the online learners learn. They share everything but their update rule."""
