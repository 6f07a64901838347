"""mealpy's grey wolf optimiser around a plain PyTorch LSTM: a window for each row, Adam and early stopping.

Reads `rows.npz` and `job.json` in the folder that it is given, and writes `answer.json` there.
"""

import copy
import json
import sys
from pathlib import Path

import numpy as np
import torch
from mealpy import GWO, FloatVar, Problem

FOLDER = Path(sys.argv[1])
JOB = json.loads((FOLDER / "job.json").read_text())
ROWS = dict(np.load(FOLDER / "rows.npz"))
torch.set_num_threads(1)


class Network(torch.nn.Module):
    def __init__(self, columns: int, units: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(columns, units, layers, batch_first=True, dropout=dropout * (layers > 1))
        self.head = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(units, 1))

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(windows)[0][:, -1])[:, 0]


def settings_at(position: np.ndarray) -> dict[str, float]:
    """From the unit cube, on the same scales as Kilovar's."""
    settings = {}
    for share, (name, scope) in zip(position, JOB["space"].items(), strict=True):
        low, high = scope["low"], scope["high"]
        value = low * (high / low) ** share if scope["log"] else low + share * (high - low)
        settings[name] = round(value) if isinstance(low, int) else float(value)
    return settings


def rmse_of(settings: dict[str, float], train: np.ndarray, test: np.ndarray) -> float:
    torch.manual_seed(JOB["seed"])
    x, y, window = ROWS["x"], ROWS["y"], settings["window"]
    spread = x[train].std(axis=0)
    x = (x - x[train].mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    padded = torch.tensor(np.pad(x, ((window - 1, 0), (0, 0))), dtype=torch.float32)
    windows = padded.unfold(0, window, 1).transpose(1, 2)
    target = torch.tensor((y - y[train].mean()) / y[train].std(), dtype=torch.float32)
    learned, held = map(torch.tensor, np.split(train, [int(0.9 * len(train))]))

    network = Network(x.shape[1], settings["units"], settings["layers"], settings["dropout"])
    adam = torch.optim.Adam(network.parameters(), lr=settings["learning_rate"])
    least, best, best_epoch = np.inf, None, 0
    for epoch in range(JOB["epochs"]):
        network.train()
        for batch in learned[torch.randperm(len(learned))].split(settings["batch_size"]):
            adam.zero_grad()
            torch.nn.functional.mse_loss(network(windows[batch]), target[batch]).backward()
            adam.step()
        network.eval()
        with torch.no_grad():
            loss = float(torch.nn.functional.mse_loss(network(windows[held]), target[held]))
        if loss < least:
            least, best, best_epoch = loss, copy.deepcopy(network.state_dict()), epoch
        if epoch - best_epoch >= JOB["patience"]:
            break
    network.load_state_dict(best)
    with torch.no_grad():
        return float(
            torch.nn.functional.mse_loss(network(windows[test]), target[test]) ** 0.5 * y[train].std()
        )


class Tuning(Problem):
    n_objs = 1  # or mealpy spends a trial on finding that out

    def obj_func(self, position: np.ndarray) -> float:
        with (FOLDER / "trials.txt").open("a") as tally:
            tally.write("x")
        return rmse_of(settings_at(position), ROWS["search_train"], ROWS["search_test"])


class Wolves(GWO.OriginalGWO):
    """Mends two things that would handicap mealpy's mode "process"."""

    def check_mode_and_workers(self, mode: str, n_workers: int) -> None:
        """It refuses to use the last core."""
        self.mode, self.n_workers = mode, n_workers

    def generate_population(self, pop_size: int) -> list:
        """It would draw the same first agent in each process."""
        return self.update_target_for_population([self.generate_empty_agent() for _ in range(pop_size)])


if __name__ == "__main__":
    size = len(JOB["space"])
    problem = Tuning(FloatVar([0.0] * size, [1.0] * size), minmax="min", log_to=None, obj_weights=[1.0])
    wolves = Wolves(epoch=JOB["trials"] // JOB["agents"] - 1, pop_size=JOB["agents"])
    best = wolves.solve(problem, mode="process", n_workers=JOB["jobs"], seed=JOB["seed"])
    answer = {
        "Trials": len((FOLDER / "trials.txt").read_text()),
        "Validation RMSE": float(best.target.fitness),
        "Test RMSE": rmse_of(settings_at(best.solution), ROWS["last_train"], ROWS["last_test"]),
    }
    (FOLDER / "answer.json").write_text(json.dumps(answer))
