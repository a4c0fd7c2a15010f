alpha: 0.1
encoding: timestamp
logging: thinned  # whole or thinned
