# Batch descent that keeps part of its last step.
name: momentum
beta: 0.9
