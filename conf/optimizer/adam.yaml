# Momentum, with each coordinate's step divided by the root mean square of its recent gradients.
name: adam
beta1: 0.9
beta2: 0.999
epsilon: 1.0e-8
