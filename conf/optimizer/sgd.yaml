# Each step follows the gradient over a seeded random batch of rows.
name: sgd
batch_size: 32
growth: 2  # the batch grows by this factor each epoch; at 1 the gradient noise never decays
