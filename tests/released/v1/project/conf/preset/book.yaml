# @package _global_
# The book's table and its choice of encoding.
defaults:
  - override /dataset: book
  - override /encoding: timestamp
