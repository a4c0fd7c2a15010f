# For a binary outcome: it predicts the probability.
name: logistic
