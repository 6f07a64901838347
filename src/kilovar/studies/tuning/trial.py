"""One trial: fits a model on each fold in turn, and gives up once it trails the trials before it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from kilovar.arrays import Floats
from kilovar.errors import KilovarError
from kilovar.learners.presets import Preset
from kilovar.studies.tuning.objectives import score
from kilovar.studies.tuning.task import Fold, TuningTask

COMPLETE, PRUNED, FAILED = "complete", "pruned", "failed"
#: An LSTM's first epochs say more of its pace than of where it will end.
_FREE_EPOCHS = 8
#: By how much a trial may trail. Some of the rows can favour other settings than all of them do.
_MARGIN = 1.02


@dataclass
class Curve:
    """How far a trial has come. Its settings alone decide these numbers, so they can be judged again."""

    #: An LSTM's least loss so far on its own held-out rows, after each epoch of the first fold.
    epochs: list[float] = field(default_factory=list)
    #: The objective over all folds so far, after each stage.
    stages: list[float] = field(default_factory=list)
    is_whole: bool = False
    seconds: float = 0.0


@dataclass(frozen=True)
class Verdict:
    state: str
    #: For a pruned trial, an estimate that is never better than the median of the complete ones.
    objective: float = np.nan
    note: str = ""


@dataclass(frozen=True)
class Pace:
    """The median curve of an optimiser's complete trials. Empty before there are any."""

    epochs: Sequence[float] = ()
    stages: Sequence[float] = ()

    @classmethod
    def of(cls, curves: Sequence[Curve]) -> "Pace":
        if not curves:
            return cls()
        longest = max(len(curve.epochs) for curve in curves)
        epochs = [curve.epochs + curve.epochs[-1:] * (longest - len(curve.epochs)) for curve in curves]
        return cls(*(np.median(rows, axis=0).tolist() for rows in (epochs, [one.stages for one in curves])))

    def judge(self, curve: Curve) -> Verdict | None:
        """None where the curve has not gone far enough to tell."""
        for epoch, (loss, usual) in enumerate(zip(curve.epochs, self.epochs, strict=False), 1):
            if epoch >= _FREE_EPOCHS and loss > _MARGIN * usual > 0:
                return Verdict(PRUNED, self.stages[-1] * (loss / usual) ** 0.5, f"behind after epoch {epoch}")
        for stage, (value, usual) in enumerate(zip(curve.stages, self.stages[:-1], strict=False), 1):
            if value > _MARGIN * usual > 0:
                return Verdict(PRUNED, self.stages[-1] * value / usual, f"behind after fold {stage}")
        return Verdict(COMPLETE, curve.stages[-1]) if curve.is_whole else None


class _Hopeless(Exception):
    """Leaves the fit from wherever it is."""


def run_trial(task: TuningTask, preset: Preset, seed: int, objective: str, paces: Sequence[Pace]) -> Curve:
    """`paces` are those of the optimisers that asked for these settings. It ends when it trails them all."""
    curve, start = Curve(), perf_counter()

    def stop_if_hopeless() -> None:
        if all(pace.judge(curve) for pace in paces):
            raise _Hopeless

    def after_epoch(epoch: int, loss: float) -> None:
        if not np.isfinite(least := min([*curve.epochs[-1:], loss])):
            raise KilovarError("the training diverged")
        curve.epochs.append(least)
        stop_if_hopeless()

    folds: list[Fold] = []
    predictions: list[Floats] = []
    with suppress(_Hopeless):
        for stage in task.stages:
            stop_if_hopeless()
            for fold in stage:
                predictions.append(fold.predict(fold.fit(preset, seed, None if folds else after_epoch)))
                folds.append(fold)
            curve.stages.append(score(objective, folds, predictions))
            if not np.isfinite(np.concatenate([*predictions, curve.stages])).all():
                raise KilovarError("the predictions or their score are not finite")
        curve.is_whole = True
    curve.seconds = perf_counter() - start
    return curve
