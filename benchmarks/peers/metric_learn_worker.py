"""Fits metric-learn's estimators inside its own environment: a line of JSON in, a line out."""

import json
import sys
import warnings

import metric_learn
import numpy as np

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        job = json.loads(line)
        estimator = getattr(metric_learn, job["estimator"])(**job["settings"])
        estimator.fit(np.array(job["X"]), np.array(job["y"]))
        print(json.dumps(estimator.components_.tolist()), flush=True)
