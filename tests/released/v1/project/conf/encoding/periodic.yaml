# Sine and cosine of the day of the year.
name: periodic
