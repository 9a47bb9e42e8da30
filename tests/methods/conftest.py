def pytest_addoption(parser):
    parser.addoption("--rewrite-golden", action="store_true", help="Rewrite tests/methods/golden.json.")
