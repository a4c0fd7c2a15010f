"""Predictions with intervals for a file's rows, with pandas and statsmodels."""

import sys

import pandas as pd
import statsmodels.api as sm

model, inputs, output = sys.argv[1:]
frame = pd.read_csv(inputs, usecols=["x"])
predicted = sm.load(model).get_prediction(sm.add_constant(frame))
frame["prediction"] = predicted.predicted_mean
frame[["lower", "upper"]] = predicted.conf_int(obs=True)
frame.to_csv(output, index=False)
