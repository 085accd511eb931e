import doctest
import importlib
import pkgutil

import nearwise


def test_the_examples_in_docstrings_hold():
    finder = doctest.DocTestFinder()
    runner = doctest.DocTestRunner()
    for found in pkgutil.walk_packages(nearwise.__path__, "nearwise."):
        module = importlib.import_module(found.name)
        # An exported class names the package as its module, so doctest would pass it over.
        tests = finder.find(module)
        for value in vars(module).values():
            if isinstance(value, type) and f"class {value.__name__}" in _source(module):
                tests += finder.find(value, module=False, globs=vars(module))
        for test in {test.docstring: test for test in tests}.values():
            runner.run(test)
    assert runner.tries > 30
    assert not runner.failures


def _source(module):
    return module.__loader__.get_source(module.__name__)
