# Pinball loss: it predicts this conditional quantile of y.
name: quantile
quantile: 0.5
