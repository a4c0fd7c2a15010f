# Momentum, with each coordinate's step divided by its recent gradient size.
name: adam
beta1: 0.9
beta2: 0.999
epsilon: 1.0e-8
