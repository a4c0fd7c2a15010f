# Seeded rows from the generating process of Kaggle's dataset.
name: simulated
seed: 0
