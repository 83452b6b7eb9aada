from arrkernel.api.display import PASSES_TYPE


def pytest_collectstart(collector):
    """A picture's layout depends on Graphviz's version and the fonts. Its text form is compared.

    The notice of a slow compilation, on stderr, depends on the machine.
    """
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("image/svg+xml", "text/html", PASSES_TYPE, "stderr")
