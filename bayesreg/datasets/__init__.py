"""Example data."""

from importlib.resources import files

import pandas as pd


def iris() -> pd.DataFrame:
    """Sepal and petal sizes in centimetres of 50 flowers from each of three species of iris.

    Measured by Edgar Anderson (1935) and published by R. A. Fisher (1936). The column names are R's.
    """
    with files(__name__).joinpath("iris.csv").open("rb") as file:
        return pd.read_csv(file, dtype={"Species": "category"})
