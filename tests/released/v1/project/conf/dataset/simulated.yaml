# Seeded rows made by the recipe of Kaggle's data set.
name: simulated
seed: 0
