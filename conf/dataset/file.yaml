# Your own delimited text, Excel or Parquet file.
name: file
path: null
x: null           # a column's name or 1-based position, or a list of them
y: null
formula: null     # instead of x and y, as in log(y) ~ a + b
where: null       # a condition such as region=North, or a list of them
by: null          # a column, or a list of them; each value gets a fit of its own
weights: null     # a column of weights
cluster: null     # a column that identifies clusters, for cluster-robust standard errors
test: null        # a second file, with the test rows
missing: null     # a value, or a list of them, that stands for "missing"
decimal: null     # point or comma, where the file is ambiguous
date_order: null  # dmy, mdy or ymd, where the file is ambiguous
sheet: null       # a workbook's sheet; null means the first with data
charset: null     # of a text file, such as windows-1251; null means Unicode or Windows-1252
