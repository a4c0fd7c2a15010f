# For counts: it predicts the expected count.
name: poisson
