# @package _global_
# Apple's 21 closes of June 2023: from Yahoo, or the shipped copy of the same numbers.
dataset:
  name: aapl
  timeout: 10  # seconds for each request
split: "2023-06-23"
forecast: "2023-06-26"
