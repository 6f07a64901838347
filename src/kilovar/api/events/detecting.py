"""What `scan` and `watch` share, so that they give the same events."""

from collections.abc import Callable

from kilovar.pmu.options import ScanOptions
from kilovar.pmu.rules.baseline import read_nominals
from kilovar.pmu.rules.detector import Detector


def detector_maker(options: ScanOptions) -> Callable[[], Detector]:
    """Checks the options and opens the model once. Each recording then gets a detector of its own."""
    nominals = read_nominals(options.nominal)
    if options.model is None:
        return lambda: Detector(nominals)
    from kilovar.pmu.learning.model import model_finder_maker  # the rules need no scikit-learn

    make_finder = model_finder_maker(options.model)
    return lambda: Detector(nominals, make_finder())
