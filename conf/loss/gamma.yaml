# For positive amounts whose spread is proportional to their mean: it predicts the mean.
name: gamma
