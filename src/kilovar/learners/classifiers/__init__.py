"""Classifiers, and the steps that prepare their rows, as scikit-learn estimators."""

from kilovar.learners.classifiers.boosted import BoostedClassifier
from kilovar.learners.classifiers.members import (
    LogisticClassifier,
    NetworkClassifier,
    SupportVectorClassifier,
    TreeClassifier,
)
from kilovar.learners.classifiers.preparation import ColumnPruner, ExtendedIsolationForest
from kilovar.learners.classifiers.stack import PaperClassifier

__all__ = [
    "BoostedClassifier",
    "ColumnPruner",
    "ExtendedIsolationForest",
    "LogisticClassifier",
    "NetworkClassifier",
    "PaperClassifier",
    "SupportVectorClassifier",
    "TreeClassifier",
]

_SAVED = (
    *(BoostedClassifier, PaperClassifier),
    *(LogisticClassifier, NetworkClassifier, SupportVectorClassifier, TreeClassifier),
)
#: All that skops must trust to load any of the classifiers. Their learned state is arrays, numbers and text.
TRUSTED_TYPES: tuple[str, ...] = tuple(f"{one.__module__}.{one.__name__}" for one in _SAVED)
