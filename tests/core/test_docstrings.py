import doctest
import importlib
import pkgutil

import nearwise


def test_the_examples_in_docstrings_hold():
    names = [module.name for module in pkgutil.walk_packages(nearwise.__path__, "nearwise.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)
