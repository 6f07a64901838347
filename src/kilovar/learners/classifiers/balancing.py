"""Mends training rows: removes each class's outliers, and fills up small classes. Never for test rows."""

from contextlib import suppress
from typing import Any

import numpy as np

from kilovar.arrays import Flags, Floats, Integers
from kilovar.learners.classifiers.isolation import ExtendedIsolationForest

OVERSAMPLERS = ("smote", "borderline", "svm", "adasyn", "tomek", "enn", "none")
#: Classes are out of balance where the smallest has less than this share of the largest's rows.
BALANCED_SHARE = 0.8
_NEIGHBOURS = 5


def inliers(rows: Floats, codes: Integers, share: float, seed: int) -> Flags:
    """Judged within each class, as a rare class is made of outliers of the whole."""
    kept = np.ones(len(rows), dtype=bool)
    for code, count in enumerate(np.bincount(codes)):
        if share * count >= 1:
            forest = ExtendedIsolationForest(contamination=share, random_state=seed)
            kept[codes == code] = forest.fit_predict(rows[codes == code]) > 0
    return kept


def is_imbalanced(codes: Integers) -> bool:
    counts = np.bincount(codes)
    return bool(counts[counts > 0].min() < BALANCED_SHARE * counts.max())


def oversampled(rows: Floats, codes: Integers, method: str, seed: int) -> tuple[Floats, Integers]:
    """Each class filled up to the largest, but for one that has too few rows to find neighbours among."""
    counts = np.bincount(codes)
    wanted = {
        code: int(counts.max()) for code, count in enumerate(counts) if _NEIGHBOURS < count < counts.max()
    }
    if method == "none" or not wanted or not is_imbalanced(codes):
        return rows, codes
    # Some variants make rows only where classes meet, and give up where none do. Plain SMOTE then serves.
    with suppress(RuntimeError, ValueError):
        more, labels = _sampler(method, wanted, seed).fit_resample(rows, codes)
        after = np.bincount(labels, minlength=len(counts))
        if np.any(after > counts) and np.all(after[counts > 0]):
            return more, labels
    return _sampler("smote", wanted, seed).fit_resample(rows, codes)


def _sampler(method: str, wanted: dict[int, int], seed: int) -> Any:
    from imblearn import combine, over_sampling

    kind = {
        "borderline": over_sampling.BorderlineSMOTE,
        "svm": over_sampling.SVMSMOTE,
        "adasyn": over_sampling.ADASYN,
        "tomek": combine.SMOTETomek,
        "enn": combine.SMOTEENN,
        "smote": over_sampling.SMOTE,
    }[method]
    return kind(sampling_strategy=wanted, random_state=seed)
