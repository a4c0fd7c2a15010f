"""Read a file, fit a line and validate it on five folds, with pandas and scikit-learn."""

import sys

import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score

path, style = sys.argv[1:]
if path.endswith(".xlsx"):
    frame = pd.read_excel(path, engine="calamine")
else:
    frame = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
if style == "US dates and dollars":
    frame["y"] = frame["y"].str.replace("[$,]", "", regex=True).astype(float)
if style != "numbers":
    frame["x"] = pd.to_datetime(frame["x"])
    frame["x"] = (frame["x"] - frame["x"].min()) / pd.Timedelta(days=1)
folds = KFold(5) if style == "numbers" else TimeSeriesSplit(5)
for _, rows in frame.groupby("group") if "group" in frame else [(None, frame)]:
    X, y = rows[["x"]].to_numpy(), rows["y"].to_numpy()
    model = LinearRegression().fit(X, y)
    scores = cross_val_score(LinearRegression(), X, y, cv=folds, scoring="neg_mean_squared_error")
    print(model.intercept_, model.coef_, -scores.mean() / 2)
