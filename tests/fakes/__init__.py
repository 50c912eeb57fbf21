"""AWS, Kubernetes and the clock in memory, for the real use cases to run on.

`tests/e2e/test_fakes.py` holds them to the behaviour of the sandbox.
"""
