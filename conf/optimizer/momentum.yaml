# Batch descent that adds beta times the previous step.
name: momentum
beta: 0.9
