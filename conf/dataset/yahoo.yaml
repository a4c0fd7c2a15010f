# Daily closes of any ticker, not adjusted for dividends.
name: yahoo
ticker: AAPL
start: "2023-01-01"
end: "2023-12-31"  # included
timeout: 10        # seconds for each request
