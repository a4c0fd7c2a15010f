# @package _global_
# The AAPL table as the book prints it, one trading day late.
dataset:
  name: book
forecast: "2023-06-26"
