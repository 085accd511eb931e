"""Models on the runtime: a learner with its scorecard, its commands and its reports."""
