"""The regression tasks that the forest and SVR benchmarks share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

SUPPORT2_COLUMNS = (
    "age sex dzgroup num.co scoma sps aps hday diabetes dementia ca meanbp wblc hrt resp temp pafi alb "
    "bili crea sod"
)


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    people: np.ndarray | None = None
    """Given when a split must keep each person's rows together."""

    def split(self, run: int) -> tuple[np.ndarray, np.ndarray]:
        """Training and test rows, 66 to 34."""
        splitter = ShuffleSplit if self.people is None else GroupShuffleSplit
        return next(splitter(1, test_size=0.34, random_state=run).split(self.X, groups=self.people))


def load_tasks(data: Path) -> dict[str, Task]:
    folder = data / "regression"
    diabetes = pd.DataFrame(arff.loadarff(folder / "diabetes.numeric.arff")[0]).to_numpy(float)
    breast = pd.read_csv(folder / "breast-cancer-wisconsin.data", header=None, na_values="?").to_numpy(float)
    parkinsons = pd.read_csv(folder / "parkinsons_updrs.data", sep="\t")
    voice = parkinsons.drop(columns=["subject#", "motor_UPDRS", "total_UPDRS"]).to_numpy(float)
    score = parkinsons["total_UPDRS"].to_numpy(float)
    support = pd.read_csv(folder / "support2.csv")
    stays = pd.get_dummies(support[SUPPORT2_COLUMNS.split()]).to_numpy(float)
    return {
        "Diabetes": Task(diabetes[:, :-1], diabetes[:, -1]),
        "Breast": Task(breast[:, 1:-1], breast[:, -1]),
        "Parkinson's, random": Task(voice, score),
        "Parkinson's, by person": Task(voice, score, parkinsons["subject#"].to_numpy()),
        "SUPPORT2": Task(stays, np.log(support["slos"].to_numpy(float))),
    }


def grow_parent(X: np.ndarray, y: np.ndarray, run: int) -> RandomForestRegressor:
    return RandomForestRegressor(500, random_state=run).fit(X, y)
