# Each step follows the gradient over all rows.
name: batch
